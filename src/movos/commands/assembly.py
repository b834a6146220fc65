"""From a config to the objects that `train` and `eval` both need."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from movos.commands.launch import build
from movos.inference.recipe import Recipe
from movos.inference.weights import Weights
from movos.training import runs
from movos.training.base_module import BaseModule, Optimisation
from movos.training.motion_module import MotionModule


def with_overrides(recipe: Recipe, overrides: DictConfig) -> Recipe:
    return replace(recipe, **{str(name): value for name, value in overrides.items() if value is not None})


def build_module(config: DictConfig, weights: Weights, optimisation: Optimisation | None = None) -> BaseModule:
    return MotionModule(weights, optimisation, config.protocol.name, build(config.tta), config.precision)


def build_trainer(config: DictConfig, folder: Path) -> Any:
    logger = build(config.logger, save_dir=str(folder)) if config.logger else None
    trainer = build(config.trainer, folder=folder, logger=logger)
    plain: Any = OmegaConf.to_container(config, resolve=True)
    runs.record_config(trainer, plain)
    return trainer
