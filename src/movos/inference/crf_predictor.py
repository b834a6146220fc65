"""The CRF on top of a network: visual words from a first mask, or any other method's scores."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from movos.crf.refiner import Refiner
from movos.crf.settings import CrfSettings
from movos.errors import MovosError
from movos.flow.estimators import FlowEstimator
from movos.inference.model import Model, open_model
from movos.inference.refiners import RgmpRefiner, Sam2Refiner
from movos.media.given_mask import check_fits
from movos.media.logits import Scored, to_frame
from movos.media.resizing import resize
from movos.media.segmentation import Segmentation
from movos.runtime.program import Program
from movos.runtime.runtime import Runtime
from movos.tracking.sam import Sam
from movos.tracking.settings import TrackerSettings


@dataclass(frozen=True)
class Crf:
    """A row of the paper's Table 1.

    Args:
        refiner: `sam2`, a file of RGMP weights, or None for no higher-order term.
        embedding: the weights behind the unary term, when it is a refiner that is trained or evaluated.
        sam_size, sam_memories: `size` and `recent` of `TrackerSettings`.
        sam_agreement: how much say the CRF's mask has among SAM's.
    """

    settings: CrfSettings = field(default_factory=CrfSettings)
    refiner: str | None = "sam2"
    embedding: str = "embedding"
    sam_size: int = 512
    sam_agreement: float = 0.5
    sam_memories: int = 3

    def load_refiner(self, runtime: Runtime) -> Refiner | None:
        if self.refiner is None:
            return None
        if self.refiner == "sam2":
            settings = TrackerSettings(size=self.sam_size, recent=self.sam_memories)
            return Sam2Refiner(Sam(settings, runtime), self.sam_agreement)
        if (model := open_model(self.refiner)).kind != "rgmp":
            raise MovosError(f"{self.refiner} holds a {model.kind} network. Give RGMP weights, or sam2.")
        return RgmpRefiner(model, runtime)


CRF_ROWS = {
    "unary": Crf(CrfSettings(alpha=0), refiner=None),
    "pairwise": Crf(refiner=None),
    "higher_order": Crf(),
}


def solved(
    unary: Iterable[Segmentation],
    settings: CrfSettings,
    flow: FlowEstimator,
    refiner: Refiner | None,
    first_is_given: bool = False,
) -> Iterator[Segmentation]:
    from movos.crf.solve import solve  # Imports torch and SciPy.

    images: deque[np.ndarray] = deque()

    def scored() -> Iterator[Scored]:
        for each in unary:
            images.append(each.image)
            yield each.image, each.logits

    for logits in solve(scored(), settings, flow, refiner, first_is_given):
        yield Segmentation(images.popleft(), logits)


class CrfFollower:
    """The CRF as the paper has it: the first frame's mask is given, and followed through the video."""

    def __init__(self, embedding: Model, settings: CrfSettings, refiner: Refiner | None, runtime: Runtime) -> None:
        if not embedding.kind.endswith("embedding"):
            raise MovosError(f"The CRF follows a mask with an embedding's weights, not with {embedding.kind}'s.")

        def build() -> Any:
            from movos.models.embedding import OnPictures
            from movos.models.folding import folded

            return OnPictures(folded(embedding.build()))

        self.network = runtime.load(Program(build, embedding.identity))
        self.recipe, self.flow = embedding.recipe, embedding.flow.on(runtime.device)
        self.settings, self.refiner = settings, refiner

    def stream(self, images: Iterable[np.ndarray], labels: np.ndarray, given: int = 0) -> Iterator[Segmentation]:
        if given or len(np.unique(labels[labels > 0])) > 1:
            raise MovosError("The CRF follows one object from the first frame. Without a CRF, the tracker does more.")
        return solved(self._unary(iter(images), labels > 0), self.settings, self.flow, self.refiner, True)

    def _unary(self, images: Iterator[np.ndarray], mask: np.ndarray) -> Iterator[Segmentation]:
        import torch

        from movos.crf.visual_words import VisualWords

        if (first := next(images, None)) is None:
            return
        check_fits(mask, first)
        embedding = self._embed(first)
        cover = cv2.resize(mask.astype(np.float32), embedding.shape[:0:-1], interpolation=cv2.INTER_AREA)
        words = VisualWords.of_reference(torch.from_numpy(embedding), torch.from_numpy(cover), self.settings.words)
        yield Segmentation(first, np.where(mask, np.float32(20), np.float32(-20)))
        for image in images:
            with torch.autocast("cpu", enabled=False):
                embedded = torch.from_numpy(self._embed(image))
                logits = words.logits(embedded, self.settings.temperature, self.settings.handicap)
            yield Segmentation(image, to_frame(logits.numpy(), image.shape))

    def _embed(self, image: np.ndarray) -> np.ndarray:
        shape = self.recipe.input_shape(image.shape, self.recipe.size)
        return self.network(resize(image, shape)[None])[0][0]
