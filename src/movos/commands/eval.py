"""`movos eval`, and `python -m src.eval`."""

from pathlib import Path

from omegaconf import DictConfig

from movos.commands.building import build
from movos.commands.launch import launch
from movos.commands.staleness import data_cache
from movos.sweeps.records import RunRecord


def run(config: DictConfig, folder: Path, record: RunRecord | None) -> None:
    """Only the first rank has a `record`."""
    # Imported here, so that a misspelt option is told at once.
    from movos.commands.assembly import build_module, open_trainer, with_overrides
    from movos.inference.model import weights_path
    from movos.inference.weights import Weights, load_weights
    from movos.training import runs
    from movos.training.data_module import DataModule

    runs.seed(config.seed)
    stored = load_weights(config.weights)
    scored = runs.weights_setup(config.weights, weights_path(config.weights))
    flow = build(config.get("flow")) or stored.flow
    data = DataModule(build(config.benchmark), flow, data_cache(config), stride=config.stride)
    module = build_module(config, Weights(stored.network, flow, with_overrides(stored.recipe, config.inference)))
    with open_trainer(config, folder, record) as trainer:
        runs.evaluate(trainer, module, data, scored)


def main() -> None:
    launch("eval")


if __name__ == "__main__":
    main()
