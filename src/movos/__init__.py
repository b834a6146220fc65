"""Find the main object in a video and get its mask in every frame."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from movos.errors import MovosError

if TYPE_CHECKING:
    from movos.inference.segmenter import SegmentedFrame, Segmenter

__all__ = ["MovosError", "SegmentedFrame", "Segmenter"]


def __getattr__(name: str) -> Any:
    # Importing torch takes over a second, which `movos --help` must not pay.
    if name in __all__:
        return getattr(import_module("movos.inference.segmenter"), name)
    raise AttributeError(f"module 'movos' has no attribute {name!r}")
