"""A view is one frame or still as the network sees it in training."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from movos.data.clips import Still
from movos.flow.estimators import FlowEstimator
from movos.media.pictures import read_picture


@dataclass(frozen=True)
class View:
    """uint8 arrays of one size. In the (S, S) maps, 255 is a fully covered pixel.

    `bystanders` are objects that only their stillness tells from the main one. Stills may have no `flow` picture.
    """

    image: np.ndarray
    flow: np.ndarray | None
    mask: np.ndarray
    bystanders: np.ndarray


@dataclass(frozen=True)
class ViewMaker(ABC):
    size: int = 384

    @abstractmethod
    def of_frame(self, image: np.ndarray, flow: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> View: ...

    @abstractmethod
    def of_still(
        self, still: Still, others: Sequence[Still], flow: FlowEstimator, rng: np.random.Generator
    ) -> View: ...


@dataclass(frozen=True)
class PaperViews(ViewMaker):
    """Section III-F: squashed to a square, then flipped both ways at random. Flow is flipped as a plain picture."""

    def of_frame(self, image: np.ndarray, flow: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> View:
        return self._view(image, flow, mask, Image.Resampling.NEAREST, rng)

    def of_still(self, still: Still, others: Sequence[Still], flow: FlowEstimator, rng: np.random.Generator) -> View:
        return self._view(read_picture(still.image), None, still.object_ids() > 0, Image.Resampling.BICUBIC, rng)

    def _view(
        self,
        image: np.ndarray,
        flow: np.ndarray | None,
        mask: np.ndarray,
        mask_filter: Image.Resampling,
        rng: np.random.Generator,
    ) -> View:
        axes = tuple(axis for axis in (0, 1) if rng.random() < 0.5)

        def place(array: np.ndarray, method: Image.Resampling = Image.Resampling.BICUBIC) -> np.ndarray:
            return np.flip(np.asarray(Image.fromarray(array).resize((self.size, self.size), method)), axes)

        mask = (place(mask.astype(np.uint8) * 255, mask_filter) >= 128).astype(np.uint8) * 255
        return View(place(image), None if flow is None else place(flow), mask, np.zeros_like(mask))
