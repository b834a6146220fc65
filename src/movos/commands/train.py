"""`movos train`, and `python -m src.train`."""

from pathlib import Path
from typing import TYPE_CHECKING

from omegaconf import DictConfig

from movos.commands.building import build
from movos.commands.launch import launch
from movos.errors import MovosError
from movos.sweeps.records import LAST_CHECKPOINT, RunRecord

if TYPE_CHECKING:
    from movos.models.network import Network


def run(config: DictConfig, folder: Path, record: RunRecord | None) -> None:
    """Only the first rank has a `record`."""
    # Imported here, so that a misspelt option is told at once.
    from movos.commands.assembly import build_module, open_trainer, with_overrides
    from movos.inference.recipe import Recipe
    from movos.inference.weights import Weights
    from movos.training import runs

    runs.seed(config.seed)
    flow = build(config.flow)
    data = build(
        config.data,
        benchmark=build(config.benchmark),
        flow=flow,
        cache=config.paths.cache,
        seed=config.seed,
        stride=config.stride,
    )
    if config.resume and Path(config.resume).suffix != ".ckpt":
        raise MovosError(
            "resume= takes a last.ckpt. For a run's folder, use `movos resume`. For weights, use weights=."
        )
    own = folder / LAST_CHECKPOINT
    checkpoint = own if own.is_file() else config.resume and Path(config.resume).expanduser()
    weights = Weights(
        _starting_network(config, checkpoint or config.weights), flow, with_overrides(Recipe(), config.inference)
    )
    module = build_module(config, weights, build(config.optimisation))
    with open_trainer(config, folder, record, checkpoint) as trainer:
        runs.train(trainer, module, data, checkpoint)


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
