"""Runs and sweeps of movos 0.2.0, which is format 1, go on with the defaults that they started with."""

from pathlib import Path

from omegaconf import DictConfig, OmegaConf, open_dict

from movos.conf import CONFIG_FOLDER
from movos.sweeps.records import CONFIG, RunRecord


def stored_config(folder: Path) -> DictConfig:
    config = OmegaConf.load(folder / CONFIG)
    assert isinstance(config, DictConfig)
    if OmegaConf.select(config, "flow._target_") == "movos.flow.estimators.paper_estimator":
        config.flow = _paper_flow(config.flow.pretrained)
    return config


def restore_defaults(config: DictConfig, folder: Path, record: RunRecord, flow: str | None, precision: str) -> None:
    """`flow` is the chosen option of that group. `precision` is the sweep's, for a job that has not started yet."""
    if "precision" not in record.overrides and config.precision == "float32":
        config.precision = stored_config(folder).precision if (folder / CONFIG).is_file() else precision
    if flow == "paper" and OmegaConf.select(config, "backbone.pretrained") is False:
        with open_dict(config):
            config.flow = _paper_flow(False)


def _paper_flow(pretrained: object) -> object:
    """`flow=paper` was DIS in a run from scratch."""
    return OmegaConf.load(CONFIG_FOLDER / "flow" / ("dis.yaml" if pretrained is False else "raft.yaml"))
