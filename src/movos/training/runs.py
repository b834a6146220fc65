"""A whole training run or evaluation, and what each leaves in its run folder."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.callbacks import TQDMProgressBar
from pytorch_lightning.loggers import Logger, WandbLogger
from pytorch_lightning.loggers.logger import DummyLogger
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from movos.config import UserConfig
from movos.errors import MovosError
from movos.files import write_json
from movos.metrics.report import headline, print_report
from movos.models.state_dicts import read_tensors
from movos.progress import is_shown
from movos.runtime.devices import choose_device, has_fast_bfloat16
from movos.sweeps.diagnosis import Diagnosis, ScoredRun
from movos.sweeps.records import CHECKPOINTS, DETAILS, LAST_CHECKPOINT, MASKS, SCORES, WEIGHTS
from movos.training.callbacks import BestCheckpoint, LastCheckpoint, StepMonitor, WholeCheckpoints
from movos.training.data_module import DataModule
from movos.training.loggers import show_outcome
from movos.training.modules import BaseModule

_tell = rank_zero_only(logging.getLogger(__name__).info)
# Advice that does not apply: evaluation shards clips by itself, and a run is one epoch that resumes exactly.
_NEEDLESS_WARNINGS = (
    "does not have many workers|DistributedSampler|smaller than the logging interval|across ranks is zero|in eval mode|"
    "before the epoch ended|dirpath has changed|LeafSpec|callbacks used to create the checkpoint|exists and is not"
)
# Lightning's other modes cast the weights themselves, which are stored and tested in float32.
_PRECISIONS = ("auto", "32-true", "bf16-mixed", "16-mixed", "32", "bf16", "16", "None")


def seed(value: int) -> None:
    seed_everything(value, workers=True, verbose=False)


def create_trainer(
    folder: Path,
    loggers: list[Logger],
    precision: Any,
    max_steps: int,
    accumulate_grad_batches: int,
    save_every: int,
    log_every_n_steps: int,
    **options: Any,
) -> Trainer:
    """`options` go to Lightning's Trainer. A `precision` of auto is bf16-mixed where that is fast."""
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", f"(?s).*({_NEEDLESS_WARNINGS})")
    if str(precision) not in _PRECISIONS:
        raise MovosError(
            f"trainer.precision={precision} cannot be used, as weights are kept in float32. "
            "Use bf16-mixed, 16-mixed, 32-true or auto. The test's precision is the option `precision`."
        )
    device = choose_device("cpu" if options["accelerator"] == "cpu" else "auto")
    if options["accelerator"] == "auto" and device.type == "cpu":
        options["accelerator"] = "cpu"  # Lightning would take a card that torch has no kernels for.
    if precision == "auto":
        precision = "bf16-mixed" if has_fast_bfloat16(device) else "32-true"
    checkpoints = BestCheckpoint(folder / CHECKPOINTS), LastCheckpoint(folder / CHECKPOINTS, save_every)
    callbacks: list[Any] = [StepMonitor(log_every_n_steps), *checkpoints]
    try:
        return Trainer(
            default_root_dir=folder,
            # Ranks must agree on whether there is a logger, and only the first has real ones.
            logger=loggers or DummyLogger(),
            plugins=[WholeCheckpoints()],
            precision=precision,
            callbacks=[*callbacks, TQDMProgressBar()] if is_shown() else callbacks,
            enable_progress_bar=is_shown(),
            enable_model_summary=False,
            max_steps=max_steps,
            accumulate_grad_batches=accumulate_grad_batches,
            log_every_n_steps=log_every_n_steps,
            val_check_interval=save_every * accumulate_grad_batches,
            check_val_every_n_epoch=None,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            **options,
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise MovosError(f"The trainer options do not fit: {' '.join(str(error).split())}") from error


@contextmanager
def failing_together(trainer: Trainer) -> Iterator[None]:
    """Only the rank that failed says why. The others would each add a traceback about the lost connection."""
    try:
        yield
    except BaseException as error:
        # Emptied, or Lightning's watcher would take their end for the failure, and kill this rank before its message.
        ranks = getattr(trainer.strategy.launcher, "procs", [])
        while ranks:
            ranks.pop().kill()
        if trainer.world_size > 1 and re.search("(closed|reset) by peer|Broken pipe", str(error)):
            raise MovosError("Another rank has stopped. If it failed, its own message says why.") from None
        raise


def steps_in(checkpoint: Path | None) -> int:
    return read_tensors(checkpoint)["global_step"] if checkpoint else 0


def train(trainer: Trainer, module: BaseModule, data: DataModule, resume: Path | None) -> float | None:
    """Leaves `weights.safetensors`: the best state on any held-out videos, whose J&F it returns, or else the last."""
    folder = Path(trainer.default_root_dir)
    if not data.held_out:
        trainer.limit_val_batches = 0
    _tell("Training with %s, into %s", module.flow, folder)
    trainer.fit(module, data, ckpt_path=resume, weights_only=True)
    trainer.save_checkpoint(folder / LAST_CHECKPOINT)
    held_out = _keep_best(trainer, module, data) if trainer.limit_val_batches else None
    if trainer.is_global_zero:
        module.save_weights(folder / WEIGHTS)
        _tell("Wrote %s", folder / WEIGHTS)
    return held_out


def _keep_best(trainer: Trainer, module: BaseModule, data: DataModule) -> float:
    best: Any = trainer.checkpoint_callback
    if not best.best_model_path or trainer.global_step * trainer.accumulate_grad_batches % trainer.val_check_interval:
        last_score = trainer.validate(module, data, verbose=False)[0]["val/JF"]
        if not best.best_model_path or last_score >= best.best_model_score:
            _tell("Keeping the last state: J&F %.1f on the held-out videos", 100 * last_score)
            return last_score
    module.load_state_dict(read_tensors(Path(best.best_model_path))["state_dict"])
    _tell("Keeping the best checkpoint: J&F %.1f on the held-out videos", 100 * best.best_model_score)
    return float(best.best_model_score)


def evaluate(
    trainer: Trainer, module: BaseModule, data: DataModule, weights: dict[str, str], before: BaseModule | None = None
) -> None:
    """Leaves `scores.json`, `details.json` and `masks/`. `weights` is from `weights_setup`.

    `before` holds the weights that a training started from, which get the same test.
    """
    if before:
        before.is_baseline, before.logged_step = True, module.logged_step
        trainer.test(before, data, verbose=False)
    trainer.test(module, data, verbose=False)
    if trainer.is_global_zero:
        folder, outcome = Path(trainer.default_root_dir), module.outcome
        coverage: dict[str, Any] = {"sequences": len(data.test_clips), "stride": data.test_clips[0].stride}
        coverage |= {"flow_gap": gap} if (gap := data.test_clips[0].flow_gap) > 1 else {}
        coverage |= (
            {}
            if data.user == UserConfig()
            else {"user": " ".join(f"{key}={value}" for key, value in vars(data.user).items())}
        )
        outcome.report["setup"] = coverage | weights | module.setup_of_test
        earlier = {"before": headline(before.outcome.report)} if before else {}
        write_json(folder / DETAILS, outcome.details() | earlier)
        write_json(folder / SCORES, outcome.report)
        for logger in trainer.loggers:
            if isinstance(logger, WandbLogger):
                scored = ScoredRun(folder.name, outcome.report, folder / MASKS, data.test_clips)
                show_outcome(logger, outcome, Diagnosis(scored))
        print_report(outcome.report)
        if curve := outcome.by_round():
            _tell(
                "J&F before and after each round of corrections: %s", ", ".join(f"{100 * each:.1f}" for each in curve)
            )
        if before:
            _tell(
                "J&F %.1f before training, and %.1f after",
                *(100 * each.outcome.report["JF"] for each in (before, module)),
            )
        _tell("Wrote %s", folder / SCORES)
