"""The networks behind the higher-order term (section 3.3): ours, RGMP, or a tracker such as SAM 2.1."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import cv2
import numpy as np

from movos.config import CrfSettings
from movos.imaging import fitted_shape, mean_of_probabilities, resize, to_frame
from movos.metrics.measures import region_similarity
from movos.models.weights import Model
from movos.runtime.runtime import Runtime
from movos.tracking.fast import FastTracker
from movos.tracking.propagation import Crops, Keyframe, Propagation, merge_masks
from movos.tracking.tracker import Prediction, Tracker
from movos.types import Frame, ObjectMask

# From a frame and its current (H, W) bool mask to refined (H, W) logits. The solver may ask about a frame many times,
# but first asks about each in the order of the frames.
Refine = Callable[[Frame, np.ndarray], np.ndarray]


class Refiner(Protocol):
    def with_reference(self, frame: Frame, mask: np.ndarray) -> Refine:
        """Starts on one video, in which `mask` marks the object."""
        ...


class GuidedRefiner:
    """The fast tracker, which predicts each frame once more with the CRF's mask as `weight` of its guide."""

    def __init__(self, tracker: FastTracker, weight: float, settings: CrfSettings) -> None:
        self.tracker, self.weight, self.margin, self.window = tracker, weight, settings.margin, settings.window

    def with_reference(self, frame: Frame, mask: np.ndarray) -> Refine:
        propagation = _propagation_from(frame, mask, self.tracker, self.margin)
        tracked: dict[int, tuple[ObjectMask, Prediction]] = {}

        def refine(frame: Frame, mask: np.ndarray) -> np.ndarray:
            if frame.index not in tracked:
                tracked[frame.index] = propagation.step(frame), propagation.predictions[0]
                tracked.pop(frame.index - self.window, None)
            own, prediction = tracked[frame.index]
            logits = self.tracker.guided_by(prediction, mask[own.region], self.weight)
            return merge_masks(frame, [own._replace(logits=logits)], has_ids=False).logits

        return refine


def _propagation_from(frame: Frame, mask: np.ndarray, tracker: Tracker, margin: float) -> Propagation:
    return Propagation(tracker, margin, [Keyframe.of(mask, Crops(frame, tracker), tracker, margin)])


class RgmpRefiner:
    def __init__(self, model: Model, runtime: Runtime) -> None:
        self._encode_reference = runtime.load(model.program(_encode_reference, is_opaque=True))
        self._refine = runtime.load(model.program(features=1))
        self.sizes = [round(scale * model.inference.size) for scale in model.inference.scales]

    def with_reference(self, frame: Frame, mask: np.ndarray) -> Refine:
        shapes = [fitted_shape(frame.image.shape, size, 32) for size in self.sizes]
        references = {shape: self._encode_reference(*_resized(frame, mask, shape))[0] for shape in shapes}

        def refine(frame: Frame, mask: np.ndarray) -> np.ndarray:
            outputs = [self._refine(each, *_resized(frame, mask, shape))[0] for shape, each in references.items()]
            return mean_of_probabilities([to_frame(logits, frame.image.shape) for logits in outputs])

        return refine


def _encode_reference(network: Any, image: Any, mask: Any) -> Any:
    return network.encode_reference(image, mask)


def _resized(frame: Frame, mask: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    return resize(frame.image, shape)[None], resize(mask.astype(np.uint8) * 255, shape)[None]


class TrackerRefiner:
    """A tracker on the whole frame. The IoU with the CRF's mask, times `agreement`, helps to choose among its masks.

    The solver may ask again about any of the latest `window` frames.
    """

    def __init__(self, tracker: Tracker, agreement: float, window: int) -> None:
        self.tracker, self.agreement, self.window = tracker, agreement, window

    def with_reference(self, frame: Frame, mask: np.ndarray) -> Refine:
        propagation = _propagation_from(frame, mask, self.tracker, margin=0)
        predictions: dict[int, Sequence[Prediction]] = {}

        def refine(frame: Frame, mask: np.ndarray) -> np.ndarray:
            if frame.index not in predictions:
                propagation.step(frame, partial(self._choose, mask))
                predictions[frame.index] = propagation.predictions
                predictions.pop(frame.index - self.window, None)
            return to_frame(self._choose(mask, predictions[frame.index]).logits, frame.image.shape)

        return refine

    def _choose(self, mask: np.ndarray, predictions: Sequence[Prediction]) -> Prediction:
        small = cv2.resize(mask.astype(np.float32), predictions[0].logits.shape[::-1]) > 0.5

        def score(prediction: Prediction) -> float:
            return prediction.predicted_iou + self.agreement * region_similarity(prediction.logits > 0, small)

        return max(predictions, key=score)
