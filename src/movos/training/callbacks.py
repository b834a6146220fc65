"""Checkpoints that a kill, a full disk or a diverged step cannot spoil, and what happens around each step."""

import io
import os
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.plugins import TorchCheckpointIO
from torch import Tensor

from movos.errors import MovosError
from movos.files import replacing
from movos.models.state_dicts import read_tensors


class WholeCheckpoints(TorchCheckpointIO):
    """Lightning's own goes through /tmp, and a move from there to another disk is not atomic."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if broken := [name for name, value in checkpoint["state_dict"].items() if not value.isfinite().all()]:
            raise MovosError(
                f"{broken[0]} is not finite at step {checkpoint['global_step']}, so the last checkpoint was kept. "
                "Lower optimisation.optimizer.lr."
            )
        # In memory first, as torch tells of a full disk with an error that does not name it.
        torch.save(checkpoint, contents := io.BytesIO())
        with replacing(Path(path)) as scratch, scratch.open("wb") as file:
            file.write(contents.getbuffer())
            file.flush()
            os.fsync(file.fileno())


class BestCheckpoint(ModelCheckpoint):
    """Keeps `best.ckpt`, by J&F on the held-out videos."""

    def __init__(self, folder: Path) -> None:
        super().__init__(
            folder, "best", monitor="val/JF", mode="max", save_on_train_epoch_end=False, enable_version_counter=False
        )

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        self._adopt(self.path)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """A run that goes on in a new folder takes the best checkpoint along."""
        earlier = Path(state_dict["best_model_path"])
        if earlier.is_file() and not self.path.is_file():
            with replacing(self.path) as scratch:
                shutil.copyfile(earlier, scratch)
            self._adopt(self.path)

    @property
    def path(self) -> Path:
        return Path(str(self.dirpath)) / "best.ckpt"

    def _adopt(self, path: Path) -> None:
        # The file may be newer than the checkpoint that the run goes on from, so only it knows its score.
        if path.is_file():
            self.best_model_path = self.kth_best_model_path = str(path)
            self.best_model_score = self.kth_value = read_tensors(path)["callbacks"][self.state_key]["best_model_score"]
            self.best_k_models = {str(path): self.kth_value}


class LastCheckpoint(ModelCheckpoint):
    """Keeps `last.ckpt`. It comes after a step's validation, which a resumed run would otherwise skip."""

    def __init__(self, folder: Path, every: int) -> None:
        super().__init__(folder, "last", every_n_train_steps=every, enable_version_counter=False)

    def on_train_batch_end(self, trainer: Trainer, *arguments: Any, **options: Any) -> None:
        if not trainer.enable_validation:
            super().on_train_batch_end(trainer, *arguments, **options)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit":
            trainer.save_checkpoint(Path(str(self.dirpath)) / "last.ckpt")


class StepMonitor(Callback):
    """Seeds each step, stops at SIGTERM or at a loss that is not finite, and logs the rate and the throughput."""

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
        for group in trainer.optimizers[0].param_groups:
            pl_module.log(f"train/rate/{group['part']}" if "part" in group else "train/rate", group["lr"])
        if trainer.global_step % self.log_every == 0:
            self._restart_clock()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._restart_clock()
        # Lightning's own handler waits for the end of the batch, and a whole evaluation is one batch here.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
        if trainer.received_sigterm:
            signal.raise_signal(signal.SIGTERM)

    on_validation_start = on_test_start = on_train_start

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._restart_clock()

    def _restart_clock(self) -> None:
        self.samples, self.start = 0, time.perf_counter()
