"""The LightningModule of the motion-as-option network."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from movos.crf.solve import solve
from movos.data.clips import Clip
from movos.data.flow_cache import FlowCache
from movos.inference.crf_predictor import Crf
from movos.inference.predictor import Augmentation, Predictor
from movos.inference.weights import Weights
from movos.media.pictures import read_picture
from movos.models.conversion import to_batch
from movos.models.motion_as_option import MotionAsOption
from movos.training.base_module import BaseModule, ClipSegmenter, Optimisation


class MotionModule(BaseModule):
    """With `crf`, the CRF refines the network's output at test time."""

    network: MotionAsOption

    def __init__(
        self,
        weights: Weights,
        optimisation: Optimisation | None = None,
        crf: Crf | None = None,
        precision: str = "auto",
        protocol: str = "selection",
        augmentation: Augmentation | None = None,
    ) -> None:
        super().__init__(weights, optimisation, crf, precision)
        self.protocol, self.augmentation = protocol, augmentation

    def training_step(self, batch: dict[str, Tensor]) -> Tensor:
        like = next(self.parameters())
        # Code Listing 1: the motion encoder gets the flow where it is valid, and the image elsewhere.
        motion = torch.where(batch["motion_valid"].view(-1, 1, 1, 1), batch["flow"], batch["image"])
        logits = self.network(to_batch(batch["image"], like), to_batch(motion, like), frozen_features(batch))
        truth, ignored = (
            adaptive_avg_pool2d(batch[name][:, None] / 255, logits.shape[2:]) for name in ("mask", "ignored")
        )
        loss = self.optimisation.loss(logits, truth, 1 - ignored)
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def clip_segmenter(self, flows: FlowCache) -> ClipSegmenter:
        precision, crf = self.inference_precision, self.crf
        predictor = Predictor(
            self.network, self.weights.recipe, self.device, self.protocol, self.augmentation, precision
        )
        refiner = crf.load_refiner(self.device, precision) if crf else None

        def segment(clip: Clip) -> Iterator[tuple[str, np.ndarray]]:
            # Most frames of the sparse benchmarks can be skipped, unless the CRF links them.
            stems = list(clip.frames if crf else clip.masks)
            with_flow = predictor.needs_flow and len(clip.frames) > 1
            scored = predictor.stream(
                (read_picture(clip.frames[stem]), flows.picture(clip, stem) if with_flow else None) for stem in stems
            )
            logits = solve(scored, crf.settings, flows.estimator, refiner) if crf else (each for _, each in scored)
            return zip(stems, logits, strict=True)

        return segment


def frozen_features(batch: dict[str, Tensor]) -> Tensor | None:
    """The (B, C, h, w) output of the frozen trunk, if the batch comes from `CachedExamples`."""
    if "features" not in batch:
        return None
    device = batch["features"].device.type
    scale = batch["feature_scale"].to(torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None)
    return (batch["features"].to(scale.dtype) * scale[:, None, None]).permute(0, 3, 1, 2)
