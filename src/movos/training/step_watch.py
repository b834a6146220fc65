"""What happens around each training step."""

import signal
import sys
import time
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from movos.errors import MovosError


class StepWatch(Callback):
    """Seeds each step, stops at a loss that is not finite, and logs the rate and the throughput."""

    def __init__(self, log_every: int) -> None:
        self.seed, self.log_every = torch.initial_seed(), log_every
        self._restart_clock()

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        # Drop-path and sampled losses then draw the same in a resumed run as in one that never stopped.
        place = [self.seed, trainer.global_step, batch_idx % trainer.accumulate_grad_batches, trainer.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(place).generate_state(1)[0]))
        self.samples += len(next(iter(batch.values()))) * trainer.world_size

    def on_before_backward(self, trainer: Trainer, pl_module: LightningModule, loss: Tensor) -> None:
        if not loss.isfinite():
            raise MovosError(
                f"The loss is {loss.item()} at step {trainer.global_step + 1}, so the run stopped and kept its last "
                "checkpoint. Lower optimisation.optimizer.lr."
            )

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        pl_module.log("train/samples_per_second", self.samples / (time.perf_counter() - self.start))
        pl_module.log("train/rate", trainer.optimizers[0].param_groups[0]["lr"])
        if trainer.global_step % self.log_every == 0:
            self._restart_clock()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._restart_clock()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._restart_clock()

    def _restart_clock(self) -> None:
        self.samples, self.start = 0, time.perf_counter()


class StopOnSigterm(Callback):
    """Lightning's own handler waits for the end of the batch, and a whole evaluation is one batch here."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
        if trainer.received_sigterm:
            signal.raise_signal(signal.SIGTERM)

    on_validation_start = on_test_start = on_train_start
