"""The interface of a memory-based tracker."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from movos.parts import class_name


@dataclass(frozen=True, eq=False)
class Prediction:
    """
    Args:
        logits: (h, w) float32 over the encoded image, at any resolution. All are negative if the object is not there.
        predicted_iou: the mask's confidence. Of several predictions, the one with the highest is taken.
        state: whatever the tracker wants back in `memorise_prediction`.
    """

    logits: np.ndarray
    predicted_iou: float = 1.0
    state: Any = None


class Memory(NamedTuple):
    """What the tracker made of the object in one frame. Only the tracker looks into `value`."""

    frame: int
    value: Any


class MemoryBank:
    """One object's memories: `references` of prompted frames, and the `recent` predicted ones, latest first."""

    def __init__(self, references: Sequence[Memory], history: int) -> None:
        self.references = list(references)
        self.recent: deque[Memory] = deque(maxlen=history)

    def references_for(self, frame: int) -> list[Memory]:
        """The main reference, and then the others, nearest in time first."""
        main, *others = self.references
        return [main, *sorted(others, key=lambda memory: abs(memory.frame - frame))]


class Tracker(ABC):
    """Finds an object in an image, given memories of it. It holds weights only: a video's state is in `Timeline`.

    Features and memories may be anything, such as tensors on a GPU. A constructor that has an argument `runtime` gets
    the pipeline's `Runtime`. docs/extending.md has an example.

    Attributes:
        history: how many recent memories a memory bank keeps.
        references: how many keyframes it attends to. As many are carried from one window of `best` into the next.
        competes: alone, it drifts onto an object's neighbours. So objects that start together compete for pixels.
    """

    history = 1
    references = 1
    competes = False

    @abstractmethod
    def encode(self, image: np.ndarray) -> Any:
        """The features of an (H, W, 3) uint8 RGB search region. Objects may share them."""

    def encode_ahead(self, image: np.ndarray) -> Any:
        """The same for a later frame. Two such calls may run on other threads, beside any other call."""
        return self.encode(image)

    @abstractmethod
    def memorise_mask(self, features: Any, mask: np.ndarray) -> Any:
        """The memory of an object whose (H, W) bool mask in the encoded image is known."""

    @abstractmethod
    def predict(self, features: Any, bank: MemoryBank, frame: int) -> Sequence[Prediction]:
        """One or more masks of the bank's object. `frame` is the index of the encoded frame."""

    @abstractmethod
    def memorise_prediction(self, features: Any, prediction: Prediction) -> Any:
        """The memory of the prediction that was taken, or None to keep this frame out of the memory bank."""

    def refine(self, features: Any, logits: np.ndarray) -> np.ndarray:
        """Sharpens another network's rough logits over the encoded image, if this tracker can."""
        return logits

    def separate(self, features: Any, logits: np.ndarray) -> Sequence[np.ndarray]:
        """The same for a mask that may hold several objects which touch, as logits for each."""
        return [self.refine(features, logits)]

    def weights(self) -> tuple[str, Path | None]:
        """The name and the file that a score states."""
        return class_name(type(self)), None


def best_prediction(predictions: Sequence[Prediction]) -> Prediction:
    return max(predictions, key=lambda each: each.predicted_iou)
