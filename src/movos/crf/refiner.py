"""What the solver needs of the network behind the higher-order term (section 3.3)."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

# From a frame's current (H, W) bool mask to its refined (H, W) logits.
Refine = Callable[[np.ndarray], np.ndarray]


class ReferencedRefiner(Protocol):
    """A refiner's state for one video."""

    def for_frame(self, image: np.ndarray) -> Refine:
        """The solver may call the result many times. It makes the first calls in the order of the frames."""
        ...


class Refiner(Protocol):
    def with_reference(self, image: np.ndarray, mask: np.ndarray) -> ReferencedRefiner: ...
