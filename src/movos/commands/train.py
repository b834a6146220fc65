"""`movos train`, and `python -m src.train`."""

from pathlib import Path
from typing import TYPE_CHECKING

from omegaconf import DictConfig

from movos.commands.launch import build, launch
from movos.errors import MovosError

if TYPE_CHECKING:
    from movos.models.network import Network


def run(config: DictConfig, folder: Path) -> None:
    # Imported here, so that a misspelt option is told at once.
    from movos.commands.assembly import build_module, build_trainer, with_overrides
    from movos.inference.recipe import Recipe
    from movos.inference.weights import Weights
    from movos.training import runs

    runs.seed(config.seed)
    flow = build(config.flow)
    data = build(config.data, benchmark=build(config.benchmark), flow=flow, cache=config.paths.cache, seed=config.seed)
    weights = Weights(_starting_network(config), flow, with_overrides(Recipe(), config.inference))
    module = build_module(config, weights, build(config.optimisation))
    runs.train(build_trainer(config, folder), module, data, config.resume)


def _starting_network(config: DictConfig) -> "Network":
    from movos.inference.weights import load_weights

    if config.resume and Path(config.resume).suffix != ".ckpt":
        raise MovosError(f"resume= takes a run's checkpoints/last.ckpt. To start from {config.resume}, use weights=.")
    if not (source := config.resume or config.weights):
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
    launch("train", run)


if __name__ == "__main__":
    main()
