"""RGMP and SAM 2.1 as the CRF's refiner. The networks hold weights only: the `Referenced` classes hold one video."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from movos.crf.refiner import Refine
from movos.inference.model import Model
from movos.media.logits import mean_of_probabilities, to_frame
from movos.media.resizing import fitted_shape, resize
from movos.metrics.measures import region_similarity
from movos.runtime.program import Program
from movos.runtime.runtime import Runtime
from movos.tracking.sam import Offers, Sam
from movos.tracking.track import Sighting, Track, choose


class RgmpRefiner:
    def __init__(self, model: Model, runtime: Runtime) -> None:
        def build(is_reference: bool) -> Any:
            from movos.models.rgmp import OnPictures

            return OnPictures(model.build(), is_reference)  # type: ignore[arg-type]

        self.encode, self.refine = (
            runtime.load(Program(partial(build, x), (model.identity, x))) for x in (True, False)
        )
        self.sizes = [round(scale * model.recipe.size) for scale in model.recipe.scales]

    def with_reference(self, image: np.ndarray, mask: np.ndarray) -> "ReferencedRgmp":
        return ReferencedRgmp(self, [fitted_shape(image.shape, size, 32) for size in self.sizes], image, mask)


class ReferencedRgmp:
    def __init__(
        self, rgmp: RgmpRefiner, shapes: Sequence[tuple[int, int]], image: np.ndarray, mask: np.ndarray
    ) -> None:
        self.rgmp = rgmp
        self.references = {shape: rgmp.encode(*_inputs(image, mask, shape))[0] for shape in shapes}

    def for_frame(self, image: np.ndarray) -> Refine:
        return partial(self._refine, image)

    def _refine(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        outputs = [self.rgmp.refine(*_inputs(image, mask, shape), known)[0] for shape, known in self.references.items()]
        return mean_of_probabilities([to_frame(logits, image.shape) for logits in outputs])


def _inputs(image: np.ndarray, mask: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    return resize(image, shape)[None], resize(mask.astype(np.uint8) * 255, shape)[None]


class Sam2Refiner:
    """SAM 2.1 offers three masks for each frame. `agreement` times the IoU with the CRF's mask is each one's bonus."""

    def __init__(self, sam: Sam, agreement: float) -> None:
        self.sam, self.agreement = sam, agreement

    def with_reference(self, image: np.ndarray, mask: np.ndarray) -> "ReferencedSam2":
        return ReferencedSam2(Track(self.sam, [self.sam.reference(0, self.sam.encode(image), mask)]), self.agreement)


class ReferencedSam2:
    def __init__(self, track: Track, agreement: float) -> None:
        self.track, self.agreement, self.count = track, agreement, 0

    def for_frame(self, image: np.ndarray) -> Refine:
        offers: Offers | None = None

        def refine(mask: np.ndarray) -> np.ndarray:
            nonlocal offers
            if offers is None:
                self.count += 1
                features = self.track.sam.encode(image)
                offers = self.track.offers(self.count, features)
                self.track.remember(self.count, features, self._choose(offers, mask))
            return to_frame(self._choose(offers, mask).logits, image.shape)

        return refine

    def _choose(self, offers: Offers, mask: np.ndarray) -> Sighting:
        small = cv2.resize(mask.astype(np.float32), offers.logits.shape[1:]) > 0.5
        return choose(offers, self.agreement * np.array([region_similarity(each > 0, small) for each in offers.logits]))
