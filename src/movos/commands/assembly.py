"""From a config to the objects that `train` and `eval` both need."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from movos.commands.building import build
from movos.inference.evaluation import Method
from movos.inference.model import finds_objects
from movos.inference.recipe import Recipe
from movos.inference.weights import Weights
from movos.sweeps.records import RunRecord
from movos.training import runs
from movos.training.base_module import BaseModule, Optimisation
from movos.training.crf_module import CrfModule
from movos.training.motion_module import MotionModule


def with_overrides(recipe: Recipe, overrides: DictConfig) -> Recipe:
    plain: Any = OmegaConf.to_container(overrides, resolve=True)
    return replace(recipe, **{name: value for name, value in plain.items() if value is not None})


def build_module(config: DictConfig, weights: Weights, optimisation: Optimisation | None = None) -> BaseModule:
    augmentation, tracker, crf = (build(config.get(name)) for name in ("tta", "tracker", "crf"))
    method = Method(config.protocol.name, augmentation, tracker, crf, config.precision, config.engine)
    return (MotionModule if finds_objects(weights.network.kind) else CrfModule)(weights, optimisation, method)


@contextmanager
def open_trainer(config: DictConfig, folder: Path, record: RunRecord | None, first_step: int = 0) -> Iterator[Any]:
    loggers: Any = nullcontext([])
    if config.logger and record:
        loggers = build(config.logger).loggers(folder, record, OmegaConf.to_container(config, resolve=True), first_step)
    with loggers as opened:
        trainer = build(config.trainer, folder=folder, loggers=opened)
        with runs.failing_together(trainer):
            yield trainer
