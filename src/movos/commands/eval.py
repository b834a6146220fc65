"""`movos eval`, and `python -m src.eval`."""

from pathlib import Path

from omegaconf import DictConfig

from movos.commands.launch import build, launch


def run(config: DictConfig, folder: Path) -> None:
    # Imported here, so that a misspelt option is told at once.
    from movos.commands.assembly import build_module, build_trainer, with_overrides
    from movos.inference.weights import Weights, load_weights
    from movos.training import runs
    from movos.training.data_module import DataModule

    runs.seed(config.seed)
    stored = load_weights(config.weights)
    flow = build(config.get("flow")) or stored.flow
    data = DataModule(build(config.benchmark), flow, config.paths.cache)
    module = build_module(config, Weights(stored.network, flow, with_overrides(stored.recipe, config.inference)))
    runs.evaluate(build_trainer(config, folder), module, data)


def main() -> None:
    launch("eval", run)


if __name__ == "__main__":
    main()
