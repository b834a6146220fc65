"""What both LightningModules share: optimising a network, and scoring whole clips."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler

from movos.data.clips import Clip
from movos.data.flow_cache import FlowCache
from movos.inference.crf_predictor import Crf
from movos.inference.weights import DESCRIPTION, Weights
from movos.media.masks import write_mask
from movos.metrics.j_and_f import JAndF
from movos.metrics.report import Report
from movos.metrics.scoring import Scoring
from movos.progress import track

# Yields (stem, logits) for at least the annotated frames of a clip, in order.
ClipSegmenter = Callable[[Clip], Iterator[tuple[str, np.ndarray]]]


@dataclass(frozen=True)
class Optimisation:
    """`warm_up` and `cool_down` are the shares of the run in which the rate rises from, and falls to, zero."""

    optimizer: Callable[..., torch.optim.Optimizer]
    loss: Callable[..., torch.Tensor]
    freeze_batch_norm: bool = True
    warm_up: float = 0.0
    cool_down: float = 0.0

    def rate_factor(self, step: int, steps: int) -> float:
        done, left = step + 1, max(steps - step, 1)
        return min(1, done / max(self.warm_up * steps, 1), left / max(self.cool_down * steps, 1))


@dataclass(frozen=True)
class Shard:
    """One rank's share of an evaluation, as a single batch: ranks then stay in step, however uneven their shares."""

    clips: Sequence[Clip]
    all_names: Sequence[str]
    scoring: Scoring
    flows: FlowCache


class BaseModule(LightningModule, ABC):
    """After a test, `report` holds the scores, and the masks lie in the run folder."""

    report: Report

    def __init__(self, weights: Weights, optimisation: Optimisation | None, crf: Crf | None, precision: str) -> None:
        super().__init__()
        self.weights, self.crf, self.inference_precision = weights, crf, precision
        self.network = weights.network.to(memory_format=torch.channels_last)
        self._optimisation = optimisation

    @abstractmethod
    def clip_segmenter(self, flows: FlowCache) -> ClipSegmenter: ...

    def given_frame(self, clip: Clip) -> str | None:
        """The frame whose true mask the method is handed, which is never scored."""
        return None

    @property
    def optimisation(self) -> Optimisation:
        assert self._optimisation is not None, "This module was built for evaluation only."
        return self._optimisation

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = self.optimisation.optimizer([weight for weight in self.parameters() if weight.requires_grad])
        steps = self.trainer.max_steps
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: self.optimisation.rate_factor(step, steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_start(self) -> None:
        self.network.train()
        if self.optimisation.freeze_batch_norm:
            self.network.freeze_batch_norm()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[DESCRIPTION] = self.weights.describe()

    def validation_step(self, shard: Shard) -> None:
        self._evaluate(shard, "val", None)

    def test_step(self, shard: Shard) -> None:
        run_folder = Path(self.trainer.strategy.broadcast(self.trainer.default_root_dir))
        self.report = self._evaluate(shard, "test", run_folder / "masks")

    def _evaluate(self, shard: Shard, stage: str, mask_folder: Path | None) -> Report:
        metric = JAndF(shard.all_names).to(self.device)
        segment = self.clip_segmenter(shard.flows)
        # The training precision must not reach in here, or scores would differ from those of `movos segment`.
        with torch.autocast(self.device.type, enabled=False):
            for clip in track(shard.clips, f"Scoring ({stage})", unit="clip"):
                scored = set(shard.scoring.candidates(list(clip.masks))) - {self.given_frame(clip)}
                for stem, logits in segment(clip):
                    mask = logits > 0
                    if mask_folder and stem in clip.masks:
                        write_mask(mask_folder / clip.name / f"{stem}.png", mask)
                    if stem in scored and shard.scoring.counts(truth := clip.truth(stem, mask.shape)):
                        metric.update(torch.from_numpy(mask), torch.from_numpy(truth), clip.name)
        scores = {f"{stage}/{name}": value.to(self.device) for name, value in metric.compute().items()}
        self.log_dict(scores, batch_size=1, sync_dist=True)
        return metric.report()
