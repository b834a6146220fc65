"""Stored runs and sweeps of earlier formats, which go on with the settings that they started with."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf, open_dict

from movos.cli.overrides import as_typed
from movos.conf import CONFIG_FOLDER
from movos.config import TrackerConfig
from movos.parts import PUBLIC_NAMES, flattened, is_ours
from movos.sweeps.records import CONFIG, RunRecord


def stored_config(folder: Path) -> DictConfig:
    """A run's config, in today's form."""
    config = as_typed(OmegaConf.load(folder / CONFIG))
    if "name" in config["protocol"] and "_target_" not in config["protocol"]:  # Format 1.
        config["protocol"] = _choice("protocol", config["protocol"]["name"])
        crf = config.get("crf") or {}
        for node in (config.get("tta") or {}, crf, crf.get("settings", {})):
            node.pop("_target_", None)
        if tracker := config.get("tracker"):
            config["tracker"] = vars(TrackerConfig()) | tracker | {"_target_": "movos.Sam2Tracker"}
        if "backbone" in config:
            config["backbone"]["_target_"] = "movos.create_backbone"
        if config.get("flow", {}).get("_target_") == "movos.flow.estimators.paper_estimator":
            config["flow"] = _choice("flow", "dis" if config["flow"]["pretrained"] is False else "raft")
    migrated = OmegaConf.create(config)
    use_public_names(migrated)
    return migrated


def use_public_names(config: DictConfig) -> None:
    """Replaces each `_target_` that is the module path of one of our classes by its name `movos.NAME`.

    A stored run then holds no path, and the paths in a format-1 sweep's overrides and experiment files still resolve.
    """
    for key, target in flattened(as_typed(config)).items():
        if key.endswith("._target_") and is_ours(str(target)) and (name := target.rpartition(".")[2]) in PUBLIC_NAMES:
            OmegaConf.update(config, key, f"movos.{name}")


def restore_defaults(config: DictConfig, folder: Path, record: RunRecord, flow: str | None, precision: str) -> None:
    """For format 1. `flow` is the choice of that group, and `precision` the sweep's, for a job that has not started."""
    if "precision" not in record.overrides and config.precision == "float32":
        config.precision = stored_config(folder).precision if (folder / CONFIG).is_file() else precision
    if flow == "paper" and OmegaConf.select(config, "backbone.pretrained") is False:
        with open_dict(config):
            config.flow = _choice("flow", "dis")  # What `flow=paper` was in a run from scratch.


def _choice(group: str, name: str) -> Any:
    return as_typed(OmegaConf.load(CONFIG_FOLDER / group / f"{name}.yaml"))
