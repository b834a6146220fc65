"""`movos eval`, and `python -m src.eval`."""

from functools import partial
from pathlib import Path

from movos.cli.launch import launch
from movos.cli.run_folder import open_trainer
from movos.cli.schemas import EvalConfig
from movos.cli.staleness import data_cache
from movos.parts import build
from movos.sweeps.records import RunRecord


def run(config: EvalConfig, folder: Path, record: RunRecord | None) -> None:
    """Only the first rank has a `record`."""
    # Imported here, so that `--help` and a misspelt option need not wait for torch.
    from movos.models.weights import weights_path
    from movos.pipeline import load_model, weights_setup
    from movos.training import runs
    from movos.training.data_module import DataModule
    from movos.training.modules import module_for

    runs.seed(config.seed)
    model, name = load_model(config), config.weights or "fast"
    module = module_for(model.role)(model.build(), model.flow, model.inference, config)
    scored = weights_setup(name, weights_path(name))
    data = DataModule(build(config.benchmark), model.flow, data_cache(config), **config.coverage)
    with open_trainer(config, folder, record) as trainer:
        runs.evaluate(trainer, module, data, scored)
    if record and config.has_held_out:
        record.held_out = module.outcome.report["JF"]


main = partial(launch, "eval")

if __name__ == "__main__":
    main()
