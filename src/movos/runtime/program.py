"""What a runtime is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from torch import nn

# A NumPy array, or an opaque program's output, which only a runner of the same runtime can read.
Buffer = Any
# An output of so few numbers, such as SAM's predicted IoUs, can lie near 0 by chance. Its size counts as at least 1.
_FEW = 4


@dataclass(frozen=True)
class Program:
    """A module from uint8 or float tensors to a tuple of float tensors, with no branch on their values.

    Each set of input shapes is compiled by itself, so a caller keeps to a few.

    Args:
        build: makes the module, in float32 on the CPU. A runtime may change it, and need not call this at all.
        identity: everything that the module depends on, as plain values. With None, its graph is never stored.
        is_opaque: its outputs only feed other programs, so they stay where they were computed, such as on a GPU.
    """

    build: Callable[[], "nn.Module"]
    identity: object = None
    is_opaque: bool = False

    def module(self) -> "nn.Module":
        """Builds it, and leaves the random numbers of the caller's program as they were."""
        import torch

        with torch.random.fork_rng([]):
            return self.build()


# The engines and precisions that have computed something. Runners add to it.
Engines = set[tuple[str, str]]
# From input buffers to output buffers. Any number of threads may call it.
Runner = Callable[..., list[Buffer]]


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    """The mean error of one output of a runner, as a share of its size."""
    size = max(np.abs(expected).mean(), 1 if expected.size <= _FEW else 1e-6)
    return float(np.abs(found - expected).mean() / size)
