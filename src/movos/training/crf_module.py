"""The LightningModule of the higher-order CRF: it trains the embedding or the refiner, and tests with the solver."""

from collections.abc import Iterator
from itertools import dropwhile

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from movos.crf.refiner import Refiner
from movos.data.clips import Clip
from movos.data.flow_cache import FlowCache
from movos.errors import MovosError
from movos.inference.crf_predictor import Crf, MaskFollower
from movos.inference.refiners import RgmpRefiner
from movos.inference.weights import Weights, load_weights
from movos.media.pictures import read_picture
from movos.models.conversion import to_batch
from movos.models.rgmp import Rgmp
from movos.training.base_module import BaseModule, ClipSegmenter, Optimisation


class CrfModule(BaseModule):
    """`weights` are the embedding's or the refiner's. `crf` says where the other network comes from."""

    crf: Crf

    def __init__(
        self, weights: Weights, optimisation: Optimisation | None, crf: Crf | None, precision: str = "auto"
    ) -> None:
        is_refiner = isinstance(weights.network, Rgmp)
        if crf is None or (is_refiner and crf.refiner is None):
            rows = "crf=higher_order" if is_refiner else "crf=unary, crf=pairwise or crf=higher_order"
            raise MovosError(f"A network of kind {weights.network.kind} runs inside the CRF. Add {rows}.")
        super().__init__(weights, optimisation, crf, precision)

    def training_step(self, batch: dict[str, Tensor]) -> Tensor:
        like, examples = next(self.parameters()), len(batch["images"])
        images, masks = (
            to_batch(batch[name].flatten(0, 1), like).unflatten(0, (examples, -1)) for name in ("images", "masks")
        )
        if isinstance(self.network, Rgmp):
            loss = self._refiner_loss(self.network, images, masks, to_batch(batch["guide"], like))
        else:
            loss = self._embedding_loss(images, masks)
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def _embedding_loss(self, images: Tensor, masks: Tensor) -> Tensor:
        embeddings = self.network(images.flatten(0, 1)).unflatten(0, images.shape[:2])
        return self.optimisation.loss(embeddings, adaptive_avg_pool2d(masks[:, :, 0], embeddings.shape[3:]) > 0.5)

    def _refiner_loss(self, refiner: Rgmp, images: Tensor, masks: Tensor, guide: Tensor) -> Tensor:
        """Each step is guided by the one before, and the gradient flows back through all of them."""
        reference, losses = refiner.encode_reference(images[:, 0], masks[:, 0]), []
        for step in range(1, images.shape[1]):
            logits = refiner(reference, images[:, step], guide)
            losses.append(self.optimisation.loss(logits, masks[:, step]))
            guide = logits.sigmoid()
        return torch.stack(losses).mean()

    def given_frame(self, clip: Clip) -> str:
        """The first frame that shows the object."""
        for stem, path in clip.masks.items():
            if clip.mask_reader(path).any():
                return stem
        raise MovosError(f"Every mask of {clip.name} is empty, so there is no object to follow. Remove the sequence.")

    def clip_segmenter(self, flows: FlowCache) -> ClipSegmenter:
        device, precision = self.device, self.inference_precision
        refiner: Refiner | None
        if isinstance(self.network, Rgmp):
            embedding = load_weights(self.crf.embedding)
            refiner = RgmpRefiner(self.network, self.weights.recipe, device, precision)
        else:
            embedding, refiner = self.weights, self.crf.load_refiner(device, precision)
        follower = MaskFollower(embedding, self.crf.settings, refiner, device, precision)

        def segment(clip: Clip) -> Iterator[tuple[str, np.ndarray]]:
            given = self.given_frame(clip)
            stems = list(dropwhile(given.__ne__, clip.frames))
            mask = clip.truth(given, read_picture(clip.frames[given]).shape)
            return zip(stems, follower.stream((read_picture(clip.frames[stem]) for stem in stems), mask), strict=True)

        return segment
