"""Flow estimators. Each of ours is a frozen record of its settings, which weights and caches store."""

import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import cv2
import numpy as np

from movos.errors import MovosError
from movos.flow.fields import flow_to_image, remove_camera_motion
from movos.imaging import limit_side
from movos.parts import class_name, is_ours
from movos.types import Frame


class FlowEstimator(ABC):
    """A subclass needs only `field`. One from outside movos is named after its class."""

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if not is_ours(class_name(cls)):
            cls.name = class_name(cls)

    @abstractmethod
    def field(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The (H, W, 2) float32 flow from one uint8 RGB image to another of the same size, in pixels."""

    def between(self, first: Frame, second: Frame, longest_side: int | None = None) -> np.ndarray:
        """The field at the estimator's own resolution, or if it has none at `longest_side`.

        The first frame keeps it, so that the network, keyframe selection and the CRF share one computation.
        """
        if own_side := getattr(self, "longest_side", None):
            longest_side = max(own_side, longest_side or 0)
        key = second.index, self.name, longest_side
        if key not in first.flow_fields:
            shrunk = limit_side(first.image, longest_side), limit_side(second.image, longest_side)
            first.flow_fields[key] = self.field(*shrunk)
        return first.flow_fields[key]

    def draw(self, field: np.ndarray) -> np.ndarray:
        """The field as the motion encoder takes it: colour-coded uint8 RGB, at any resolution."""
        return flow_to_image(field)

    def image(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.draw(self.between(Frame(first), Frame(second)))

    def describe(self) -> dict[str, Any]:
        """The settings that decide the result, of which the device is not one."""
        settings = vars(self) if is_ours(class_name(type(self))) else {}  # The user's own come from their config.
        return {"name": self.name} | {key: value for key, value in settings.items() if key != "device"}

    def on(self, device: str) -> Self:
        """The same estimator, with its network on `device` if it has one."""
        return replace(self, device=device) if isinstance(self, Raft | Precomputed) else self


@dataclass(frozen=True)
class Dis(FlowEstimator):
    """OpenCV's dense inverse search, at `longest_side`. With `remove_camera`, flow images omit the camera's motion."""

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

    def draw(self, field: np.ndarray) -> np.ndarray:
        if not self.remove_camera:
            return flow_to_image(field)
        # DIS works at half size, so every second pixel holds all that it found.
        own_motion = remove_camera_motion(np.ascontiguousarray(field[::2, ::2]) / 2)
        # A few wild vectors must not bleach the image, and a still scene's noise must not be blown up.
        magnitude = cv2.magnitude(*cv2.split(own_motion))
        peak = max(float(np.quantile(magnitude[::2, ::2], 0.995)), 0.5)
        return flow_to_image(own_motion / np.maximum(magnitude / peak, 1)[..., None], least_peak=peak)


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


@dataclass(frozen=True)
class _Unnamed(FlowEstimator):
    """A user's own estimator, which a weights file names but must not import."""

    name: ClassVar[str] = "unnamed"
    target: str

    def field(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        raise MovosError(
            f"The weights were trained on flow from {self.target}, and a weights file never chooses code to import. "
            f"Name it with +flow._target_={self.target} (after --set in `movos segment`), or choose another flow."
        )

    def describe(self) -> dict[str, Any]:
        return {"name": self.target}


def estimator_from(description: dict[str, Any]) -> FlowEstimator:
    estimators: list[type[FlowEstimator]] = [Dis, Raft, Noise, Frozen, Precomputed]
    known = {estimator.name: estimator for estimator in estimators}
    settings = dict(description)
    name = settings.pop("name")
    if "." in name:
        return _Unnamed(name)
    if name not in known:
        raise MovosError(f"Unknown flow estimator {name!r}. Choose from {', '.join(known)}.")
    return known[name](**settings)
