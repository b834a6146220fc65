"""What both LightningModules share: optimising a network, and scoring whole clips."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler

from movos.inference.evaluation import Method
from movos.inference.model import DESCRIPTION
from movos.inference.weights import Weights
from movos.media.picture_writer import is_signed
from movos.metrics.report import headline
from movos.runtime.runtime import Runtime
from movos.sweeps.records import MASKS
from movos.training.scoring_pass import Outcome, Shard, score_shard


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


class BaseModule(LightningModule):
    """After a test, `outcome` holds the scores, `ran` says how they were computed, and the masks lie in the run folder.

    `logged_step` is where the scores go in the curves, if the trainer has not done the training itself.
    """

    outcome: Outcome
    ran: dict[str, str]
    logged_step: int | None = None

    def __init__(self, weights: Weights, optimisation: Optimisation | None, method: Method) -> None:
        super().__init__()
        method.check(weights.network.kind)
        self.weights, self.method = weights, method
        self.network = weights.network.to(memory_format=torch.channels_last)
        self._optimisation = optimisation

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
        # The weights change from one validation to the next, so compiling them would not pay.
        precision = "auto" if self.method.precision == "int8" else self.method.precision
        self._evaluate(shard, "val", Runtime(str(self.device), precision, "torch"), None)

    def test_step(self, shard: Shard) -> None:
        folder = Path(self.trainer.default_root_dir) / MASKS
        if self.trainer.is_global_zero:
            # An earlier test's masks would pass for a part of these, if the benchmark has lost files since.
            for earlier in filter(is_signed, list(folder.rglob("*.png"))):
                earlier.unlink()
        folder = self.trainer.strategy.broadcast(folder)
        runtime = Runtime(str(self.device), self.method.precision, self.method.engine)
        self.outcome = self._evaluate(shard, "test", runtime, folder)
        self.ran = _over_ranks(runtime.ran()) | {"device": self.device.type}

    def _evaluate(self, shard: Shard, stage: str, runtime: Runtime, mask_folder: Path | None) -> Outcome:
        # The training precision must not reach in here, or scores would differ from those of `movos segment`.
        with torch.autocast(self.device.type, enabled=False), torch.random.fork_rng([]):
            segment = self.method.segmenter(self.weights.model(), runtime, shard.flows, shard.scoring)
            outcome = score_shard(shard, segment, self.device, mask_folder)
        scores = {f"{stage}/{name}": value for name, value in headline(outcome.report).items()}
        scores |= {f"{stage}/{name}": value for name, value in outcome.details().items() if isinstance(value, float)}
        if self.logged_step is not None:
            scores["step"] = float(self.logged_step)
        self.log_dict(scores, batch_size=1, sync_dist=True, reduce_fx="max")
        return outcome


def _over_ranks(ran: dict[str, str]) -> dict[str, str]:
    """One rank may have fallen back to float32 alone, and another may have had no clip."""
    parts = [ran]
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        parts = [ran] * torch.distributed.get_world_size()
        torch.distributed.all_gather_object(parts, ran)
    return {key: "+".join(sorted({each for part in parts for each in part[key].split("+")} - {"none"})) for key in ran}
