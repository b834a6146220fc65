"""The CRF on top of a network: visual words from a first mask, or the motion-as-option network's own scores."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np
import torch
from torch import Tensor

from movos.crf.refiner import Refiner
from movos.crf.settings import CrfSettings
from movos.crf.solve import Scored, solve
from movos.crf.visual_words import VisualWords
from movos.errors import MovosError
from movos.inference.refiners import RgmpRefiner, Sam2Refiner
from movos.inference.weights import Weights, load_weights
from movos.models.conversion import fitted_shape, to_frame, to_input
from movos.models.embedding import Embedding
from movos.models.placement import inference_copy
from movos.models.rgmp import Rgmp


@dataclass(frozen=True)
class Crf:
    """A row of the paper's Table 1.

    Args:
        refiner: `sam2`, a file of RGMP weights, or None for no higher-order term.
        embedding: the weights behind the unary term, when it is a refiner that is trained or evaluated.
        sam_size, sam_agreement, sam_memories: see `Sam2Refiner`.
    """

    settings: CrfSettings = field(default_factory=CrfSettings)
    refiner: str | None = "sam2"
    embedding: str = "embedding"
    sam_size: int = 512
    sam_agreement: float = 0.5
    sam_memories: int = 3

    def load_refiner(self, device: torch.device, precision: str) -> Refiner | None:
        if self.refiner is None:
            return None
        if self.refiner == "sam2":
            return Sam2Refiner(device, precision, self.sam_size, self.sam_agreement, self.sam_memories)
        weights = load_weights(self.refiner)
        if not isinstance(weights.network, Rgmp):
            raise MovosError(f"{self.refiner} holds a {weights.network.kind} network. Give RGMP weights, or sam2.")
        return RgmpRefiner(weights.network, weights.recipe, device, precision)


CRF_ROWS = {
    "unary": Crf(CrfSettings(alpha=0), refiner=None),
    "pairwise": Crf(refiner=None),
    "higher_order": Crf(),
}


class MaskFollower:
    """The CRF as the paper has it: the first frame's mask is given, and followed through the video."""

    def __init__(
        self, embedding: Weights, settings: CrfSettings, refiner: Refiner | None, device: torch.device, precision: str
    ) -> None:
        if not isinstance(embedding.network, Embedding):
            raise MovosError(f"Following a first mask needs an embedding's weights, not {embedding.network.kind}'s.")
        self.network = inference_copy(embedding.network, device, precision)
        self.recipe, self.flow, self.settings, self.refiner = embedding.recipe, embedding.flow, settings, refiner

    def stream(self, images: Iterable[np.ndarray], first_mask: np.ndarray) -> Iterator[np.ndarray]:
        """Each frame's (H, W) logits."""
        return solve(self._unary(iter(images), first_mask), self.settings, self.flow, self.refiner, first_is_given=True)

    def _unary(self, images: Iterator[np.ndarray], mask: np.ndarray) -> Iterator[Scored]:
        if (first := next(images, None)) is None:
            return
        _check_first_mask(mask, first)
        embedding = self._embed(first)
        cover = cv2.resize(mask.astype(np.float32), embedding.shape[:0:-1], interpolation=cv2.INTER_AREA)
        words = VisualWords.of_reference(embedding, torch.from_numpy(cover).to(embedding), self.settings.words)
        yield first, np.where(mask, np.float32(20), np.float32(-20))
        for image in images:
            logits = words.logits(self._embed(image), self.settings.temperature, self.settings.handicap)
            yield image, to_frame(logits, image.shape)

    @torch.inference_mode()
    def _embed(self, image: np.ndarray) -> Tensor:
        size = self.recipe.size
        shape = fitted_shape(image.shape, size) if self.recipe.keep_aspect else (size, size)
        return self.network(to_input(image, shape, like=next(self.network.parameters())))[0]


def _check_first_mask(mask: np.ndarray, image: np.ndarray) -> None:
    if mask.shape != image.shape[:2]:
        sizes = ["x".join(map(str, shape[::-1])) for shape in (mask.shape, image.shape[:2])]
        raise MovosError(f"The first mask is {sizes[0]}, but the first frame is {sizes[1]}. Draw it at that size.")
    if not mask.any():
        raise MovosError("The first mask is empty, so there is no object to follow. Mark the object in white.")
    if mask.all():
        raise MovosError("The first mask covers the whole frame. Mark the object in white, and the rest in black.")
