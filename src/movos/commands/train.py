"""`movos train`, and `python -m src.train`."""

from pathlib import Path
from typing import TYPE_CHECKING

from omegaconf import DictConfig

from movos.commands.building import build, located
from movos.commands.launch import launch
from movos.commands.staleness import data_cache
from movos.errors import MovosError
from movos.sweeps.records import LAST_CHECKPOINT, WEIGHTS, RunRecord

if TYPE_CHECKING:
    from movos.models.network import Network


def run(config: DictConfig, folder: Path, record: RunRecord | None) -> None:
    """Only the first rank has a `record`."""
    # Imported here, so that a misspelt option is told at once.
    from movos.commands.assembly import build_module, open_trainer, with_overrides
    from movos.inference.recipe import Recipe
    from movos.inference.weights import Weights, check_storable
    from movos.training import runs

    is_trained = bool((earlier := RunRecord.read(folder)) and earlier.is_trained)
    if is_trained and not config.benchmark:
        return
    runs.seed(config.seed)
    flow = build(config.flow)
    check_storable(located(config.network._target_), type(flow))
    data = build(
        config.data,
        benchmark=build(config.benchmark),
        flow=flow,
        cache=data_cache(config),
        seed=config.seed,
        stride=config.stride,
    )
    if config.resume and Path(config.resume).suffix != ".ckpt":
        raise MovosError(
            "resume= takes a last.ckpt. For a run's folder, use `movos resume`. For weights, use weights=."
        )
    own = folder / LAST_CHECKPOINT
    checkpoint = own if own.is_file() else config.resume and Path(config.resume).expanduser()
    source = folder / WEIGHTS if is_trained else checkpoint or config.weights
    weights = Weights(_starting_network(config, source), flow, with_overrides(Recipe(), config.inference))
    module = build_module(config, weights, build(config.optimisation))
    # The curves before this step stay.
    first_step = config.trainer.max_steps + 1 if is_trained else runs.steps_in(checkpoint)
    with open_trainer(config, folder, record, first_step) as trainer:
        if is_trained:
            module.logged_step = config.trainer.max_steps
        else:
            runs.train(trainer, module, data, checkpoint)
        if record:
            record.trained = True
            record.write(folder)
        if data.test_clips:
            runs.evaluate(trainer, module, data, runs.weights_setup(WEIGHTS, folder / WEIGHTS) if record else {})


def _starting_network(config: DictConfig, source: str | Path | None) -> "Network":
    from movos.inference.weights import load_weights

    if not source:
        return build(config.network)
    loaded, configured = load_weights(source).network, build(config.network, pretrained=False)
    found, wanted = ({"kind": network.kind, **network.settings} for network in (loaded, configured))
    if differences := [key for key in found if key != "size" and found[key] != wanted.get(key)]:
        key = differences[0]
        raise MovosError(
            f"{source} holds a network with {key}={found[key]}, but this run has {key}={wanted.get(key)}. "
            "Use the experiment and the backbone that made the file."
        )
    return loaded


def main() -> None:
    launch("train")


if __name__ == "__main__":
    main()
