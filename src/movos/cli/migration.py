"""Stored runs and sweeps of earlier formats, which go on with the settings that they started with."""

import re
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from movos.cli.schemas import as_typed
from movos.conf import CONFIG_FOLDER
from movos.config import CrfConfig, CrfSettings, TrackerConfig, UserConfig
from movos.parts import PUBLIC_NAMES, flattened, is_ours
from movos.sweeps.records import CONFIG, RunRecord

# Defaults that have changed: as they are today, and as they were.
_METHODS_OF_FORMAT_1: dict[str, tuple[Any, Any]] = {
    "tracker.recognise": (TrackerConfig.recognise, False),
    "tracker.least_confidence": (0.01, 0.0),
    "crf.refiner": (CrfConfig.refiner, "sam2"),
    "crf.settings.margin": (CrfSettings.margin, 0.0),
    "crf.settings.recent_words": (CrfSettings.recent_words, 0),
    "crf.settings.handicap": (CrfSettings.handicap, 0.12),
    "crf.settings.label_weight": (CrfSettings.label_weight, 4.0),
    "crf.settings.superpixel_side": (CrfSettings.superpixel_side, 6),
}
_FINETUNE_OF_FORMAT_1 = {
    "optimisation.loss._target_": ("movos.cross_entropy_iou_and_lines", "movos.cross_entropy_and_iou"),
    "optimisation.optimizer.lr": (2e-3, 5e-4),
}
_SMALL_SCALE_OF_FORMAT_1 = {
    "size": (192, 128),
    "inference.size": (352, "${size}"),
    "optimisation.optimizer._target_": ("movos.Muon", "torch.optim.Adam"),
    "optimisation.optimizer.lr": (3e-4, 2e-4),
    "optimisation.loss._target_": ("movos.cross_entropy_and_iou", "movos.cross_entropy"),
    "optimisation.warm_up": (0.03, 0.05),
    "optimisation.cool_down": (0.6, 0.5),
}


def stored_config(folder: Path) -> DictConfig:
    return migrated(OmegaConf.load(folder / CONFIG))


def migrated(stored: Any) -> DictConfig:
    """A config in today's form. It is also for composed ones, as a stopped sweep composes its own files again."""
    config = as_typed(stored)
    protocol, backbone, flow, crf = (config.get(group) or {} for group in ("protocol", "backbone", "flow", "crf"))
    if "name" in protocol and is_ours(protocol.get("_target_", "movos.")):
        config["protocol"] = _choice("protocol", protocol["name"])
    if backbone.get("name"):
        backbone.setdefault("_target_", "movos.create_backbone")
    if "pretrained" in flow and flow.get("_target_") in {"movos.flow.estimators.paper_estimator", "movos.Raft"}:
        config["flow"] = _choice("flow", "dis" if flow["pretrained"] is False else "raft")
    if (config.get("tracker") or {}).get("_target_") == "movos.tracking.settings.TrackerSettings":
        then = vars(TrackerConfig(recognise=False)) | {"least_confidence": 0.0}
        config["tracker"] = then | config["tracker"] | {"_target_": "movos.Sam2Tracker"}
    if "_target_" in crf.get("settings", {}):
        crf["settings"] |= {"margin": 0.0, "recent_words": 0}  # What the unary term did in format 1.
        crf.setdefault("guide_weight", CrfConfig.guide_weight)
    if "protocol" in config:
        config.setdefault("user", vars(UserConfig()))
    for node in (config.get("tta") or {}, crf, crf.get("settings", {})):
        node.pop("_target_", None)

    # A stored run holds no module paths, so that modules are free to move.
    result = OmegaConf.create(config)
    for key, target in flattened(config).items():
        if key.endswith("._target_") and is_ours(str(target)) and (name := target.rpartition(".")[2]) in PUBLIC_NAMES:
            OmegaConf.update(result, key, f"movos.{name}")
    return result


def migrated_override(argument: str) -> str:
    """Of a sweep of format 1. Since then some keys have come into the configs, and some have left. `++` takes both."""
    return re.sub(r"^\+*(?=(tracker|protocol|flow)\.)", "++", argument)


def restore_defaults(config: DictConfig, folder: Path, record: RunRecord, flow: str | None, precision: str) -> None:
    """For format 1. `flow` is the choice of that group, and `precision` the sweep's, for a job that has not started."""
    if "precision" not in record.overrides and config.precision == "float32":
        config.precision = stored_config(folder).precision if (folder / CONFIG).is_file() else precision
    if flow == "paper" and OmegaConf.select(config, "backbone.pretrained") is False:
        config.flow = _choice("flow", "dis")  # What `flow=paper` was in a run from scratch.
    earlier = dict(_METHODS_OF_FORMAT_1)
    if OmegaConf.select(config, "optimisation.loss._target_") == "movos.cross_entropy_iou_and_lines":
        earlier |= _FINETUNE_OF_FORMAT_1
    if record.overrides.get("scale") == "small":
        earlier |= _SMALL_SCALE_OF_FORMAT_1
        config.optimisation.rates = {}
        if "backbone" not in record.overrides:
            earlier["backbone.name"] = "dinov2_s", "resnet18.a1_in1k"
    for key, (today, then) in earlier.items():
        if key not in record.overrides and OmegaConf.select(config, key) == today:
            OmegaConf.update(config, key, then)


def _choice(group: str, name: str) -> Any:
    return as_typed(OmegaConf.load(CONFIG_FOLDER / group / f"{name}.yaml"))
