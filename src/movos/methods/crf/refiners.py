"""The networks behind the higher-order term (section 3.3): RGMP, or any tracker."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import cv2
import numpy as np

from movos.imaging import fitted_shape, mean_of_probabilities, resize, to_frame
from movos.metrics.measures import region_similarity
from movos.models.weights import Model
from movos.runtime.program import Program
from movos.runtime.runtime import Runtime
from movos.tracking.propagation import Propagation, encode_prompts
from movos.tracking.tracker import Prediction, Tracker
from movos.types import Frame, Prompt

# From a frame and its current (H, W) bool mask to refined (H, W) logits. The solver may ask about a frame many times,
# but first asks about each in the order of the frames.
Refine = Callable[[Frame, np.ndarray], np.ndarray]


class Refiner(Protocol):
    def with_reference(self, frame: Frame, mask: np.ndarray) -> Refine:
        """Starts on one video, in which `mask` marks the object."""
        ...


class RgmpRefiner:
    def __init__(self, model: Model, runtime: Runtime) -> None:
        def load(is_reference: bool) -> Any:
            def build() -> Any:
                from movos.models.rgmp import RgmpOnImages

                return RgmpOnImages(model.build(), is_reference)

            identity = model.identity and (model.identity, is_reference)
            return runtime.load(Program(build, identity, is_opaque=is_reference))

        self._encode_reference, self._refine = load(True), load(False)
        self.sizes = [round(scale * model.inference.size) for scale in model.inference.scales]

    def with_reference(self, frame: Frame, mask: np.ndarray) -> Refine:
        shapes = [fitted_shape(frame.image.shape, size, 32) for size in self.sizes]
        references = {shape: self._encode_reference(*_resized(frame, mask, shape))[0] for shape in shapes}

        def refine(frame: Frame, mask: np.ndarray) -> np.ndarray:
            outputs = [self._refine(*_resized(frame, mask, shape), each)[0] for shape, each in references.items()]
            return mean_of_probabilities([to_frame(logits, frame.image.shape) for logits in outputs])

        return refine


def _resized(frame: Frame, mask: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    return resize(frame.image, shape)[None], resize(mask.astype(np.uint8) * 255, shape)[None]


class TrackerRefiner:
    """A tracker on the whole frame. The CRF's mask only has a say in the choice among the tracker's masks.

    Args:
        agreement: the weight of a mask's IoU with the CRF's, beside its predicted IoU.
        window: how many of the latest frames the solver may ask about again.
    """

    def __init__(self, tracker: Tracker, agreement: float, window: int) -> None:
        self.tracker, self.agreement, self.window = tracker, agreement, window

    def with_reference(self, frame: Frame, mask: np.ndarray) -> Refine:
        keyframes = encode_prompts([Prompt(frame.index, 1, mask)], frame, self.tracker, margin=0)
        # Without its mask, the keyframe's own frame is predicted and so refined too.
        propagation = Propagation(self.tracker, 0, [replace(keyframes[0], mask=None)])
        predictions: dict[int, Sequence[Prediction]] = {}

        def refine(frame: Frame, mask: np.ndarray) -> np.ndarray:
            if frame.index not in predictions:
                propagation.step(frame, partial(self._choose, mask))
                predictions[frame.index] = propagation.predictions[1]
                predictions.pop(frame.index - self.window, None)
            return to_frame(self._choose(mask, predictions[frame.index]).logits, frame.image.shape)

        return refine

    def _choose(self, mask: np.ndarray, predictions: Sequence[Prediction]) -> Prediction:
        small = cv2.resize(mask.astype(np.float32), predictions[0].logits.shape[::-1]) > 0.5

        def score(prediction: Prediction) -> float:
            return prediction.predicted_iou + self.agreement * region_similarity(prediction.logits > 0, small)

        return max(predictions, key=score)
