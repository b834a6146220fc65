"""Flow estimators. Each is a frozen record of its settings, which weights and caches store as its description."""

import zlib
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

import cv2
import numpy as np

from movos.errors import MovosError
from movos.flow.camera import remove_camera_motion
from movos.flow.colour import flow_to_picture
from movos.media.resizing import limit_side


@dataclass(frozen=True)
class FlowEstimator(ABC):
    name: ClassVar[str]

    @abstractmethod
    def field(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The (H, W, 2) float32 flow from one RGB picture to another of the same size, in pixels."""

    def picture(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The flow as the motion encoder takes it: uint8 RGB over the whole frame, at any resolution."""
        return flow_to_picture(self.field(first, second))

    def describe(self) -> dict[str, Any]:
        """The settings that decide the result, of which the device is not one."""
        return {"name": self.name} | {key: value for key, value in asdict(self).items() if key != "device"}

    def on(self, device: str) -> Self:
        """The same estimator, with its network on `device` if it has one."""
        return replace(self, device=device) if hasattr(self, "device") else self  # type: ignore[call-arg]


@dataclass(frozen=True)
class Dis(FlowEstimator):
    """OpenCV's dense inverse search.

    Args:
        longest_side: pictures are made from frames shrunk to this size.
        remove_camera: pictures show only the motion that the camera's does not explain.
    """

    name: ClassVar[str] = "dis"
    longest_side: int | None = None
    remove_camera: bool = False

    def field(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        height, width = first.shape[:2]
        # DIS fails, or crashes the process, on frames too small or too narrow for its pyramid.
        least = max(32, max(height, width) // 8)
        padding = (0, max(0, least - height), 0, max(0, least - width))
        greys = [
            cv2.copyMakeBorder(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), *padding, cv2.BORDER_REPLICATE)
            for frame in (first, second)
        ]
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        return search.calc(greys[0], greys[1], None)[:height, :width]  # type: ignore[call-overload]

    def picture(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        flow = self.field(limit_side(first, self.longest_side), limit_side(second, self.longest_side))
        if not self.remove_camera:
            return flow_to_picture(flow)
        # DIS works at half size, so every second pixel holds all that it found.
        own_motion = remove_camera_motion(np.ascontiguousarray(flow[::2, ::2]) / 2)
        # A few wild vectors must not bleach the picture, and a still scene's noise must not be blown up.
        magnitude = cv2.magnitude(*cv2.split(own_motion))
        peak = max(float(np.quantile(magnitude[::2, ::2], 0.995)), 0.5)
        return flow_to_picture(own_motion / np.maximum(magnitude / peak, 1)[..., None], least_peak=peak)


@dataclass(frozen=True)
class Raft(FlowEstimator):
    """RAFT with the Sintel weights, as in the paper. `weights` is a local copy of torchvision's file."""

    name: ClassVar[str] = "raft"
    iterations: int = 20
    weights: str | None = None
    device: str = "auto"

    def field(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        from movos.flow.raft import estimate  # Imports torchvision, which the default preset does without.

        return estimate(first, second, self.iterations, self.weights, self.device)


@dataclass(frozen=True)
class Noise(FlowEstimator):
    """A control that shows how much a network leans on motion: Gaussian noise, seeded by the frame."""

    name: ClassVar[str] = "noise"

    def field(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(zlib.crc32(first.tobytes()))
        return rng.standard_normal((*first.shape[:2], 2), dtype=np.float32)


@dataclass(frozen=True)
class Frozen(FlowEstimator):
    """A control: the zero flow of a frame that is repeated."""

    name: ClassVar[str] = "frozen"

    def field(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.zeros((*first.shape[:2], 2), np.float32)


@dataclass(frozen=True)
class Precomputed(FlowEstimator):
    """The `JPEGFlows` folders of a data set. `made_with` names the estimator for videos that come without them."""

    name: ClassVar[str] = "precomputed"
    made_with: str = "raft"
    device: str = "auto"

    def field(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return estimator_from({"name": self.made_with}).on(self.device).field(first, second)


def estimator_from(description: dict[str, Any]) -> FlowEstimator:
    estimators: list[type[FlowEstimator]] = [Dis, Raft, Noise, Frozen, Precomputed]
    known = {estimator.name: estimator for estimator in estimators}
    settings = dict(description)
    name = settings.pop("name")
    if name not in known:
        raise MovosError(f"Unknown flow estimator {name!r}. Choose from {', '.join(known)}.")
    return known[name](**settings)
