"""Video object segmentation: find the main object in a video, or track a marked one, and get its masks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from movos.errors import MovosError
from movos.parts import PUBLIC_NAMES

if TYPE_CHECKING:
    from movos.api import Segmenter
    from movos.methods.matting import Matting
    from movos.sweeps.rows import read_sweep
    from movos.tracking.doubts import Doubts
    from movos.tracking.timeline import Timeline
    from movos.types import SegmentedFrame

__all__ = ["Doubts", "Matting", "MovosError", "SegmentedFrame", "Segmenter", "Timeline", "read_sweep"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `movos --help` does not wait for OpenCV, nor `Segmenter` for torch.
    if name in PUBLIC_NAMES:
        return getattr(import_module(PUBLIC_NAMES[name]), name)
    raise AttributeError(f"module 'movos' has no attribute {name!r}")
