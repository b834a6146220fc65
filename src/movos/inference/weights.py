"""Weight files: safetensors with a plain, versioned description. Loading runs no code from the file."""

import copy
import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
import yaml
from safetensors.torch import save
from torch import Tensor

from movos.errors import MovosError
from movos.files import replacing
from movos.flow.estimators import Dis, FlowEstimator, Raft
from movos.inference import authors
from movos.inference.model import (
    DESCRIPTION,
    FORMAT_VERSION,
    Model,
    damaged_description,
    parse_description,
    stored_description,
    weights_path,
)
from movos.inference.recipe import Recipe
from movos.models.embedding import DeepLabEmbedding, FastEmbedding
from movos.models.fast import FastNetwork
from movos.models.motion_as_option import PaperNetwork
from movos.models.network import Network
from movos.models.pretrained import load_strictly, read_tensors
from movos.models.rgmp import Rgmp

_NETWORKS: list[type[Network]] = [PaperNetwork, FastNetwork, DeepLabEmbedding, FastEmbedding, Rgmp]


@dataclass(frozen=True)
class Weights:
    """A network, the flow estimator that it was trained with, and how to run it."""

    network: Network
    flow: FlowEstimator
    recipe: Recipe

    def describe(self) -> str:
        check_storable(type(self.network), type(self.flow))
        trunk = self.network.frozen_trunk()
        description = {
            "format": FORMAT_VERSION,
            "kind": self.network.kind,
            "network": self.network.settings,
            "trunk_from_hub": trunk is not None and trunk.from_hub,
            "flow": self.flow.describe(),
            "recipe": asdict(self.recipe),
        }
        return json.dumps(description)

    def model(self) -> Model:
        """For inference with the weights as they are now."""
        check_storable(type(self.network))
        digest = hashlib.sha256(json.dumps([self.network.kind, self.network.settings]).encode())
        for tensor in self.network.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        network = self.network
        return Model(network.kind, self.flow, self.recipe, lambda: copy.deepcopy(network).cpu(), digest.hexdigest())

    def save(self, path: Path) -> None:
        borrowed = _borrowed(self.network)
        state = {name: value.contiguous() for name, value in self.network.state_dict().items() if name not in borrowed}
        with replacing(path) as scratch:
            # safetensors' own save_file makes a file that only its owner can read.
            scratch.write_bytes(save(state, metadata={DESCRIPTION: self.describe()}))


def check_storable(network: object, flow: type = Dis) -> None:
    """Weight files and compiled graphs name no code, so a class of the user's would come back as one of ours."""
    for option, given, is_ours in (
        ("network", network, network in _NETWORKS),
        ("flow", flow, flow.__module__ == Dis.__module__),
    ):
        if not is_ours:
            raise MovosError(
                f"{getattr(given, '__name__', given)} is not one of movos's own classes, and weights cannot name "
                f"another, so they would run without it. Remove {option}._target_, and choose with {option}=NAME."
            )


@torch.random.fork_rng([])  # The random start that is overwritten must not use up the caller's numbers.
def load_weights(source: str | Path) -> Weights:
    """`source` is the name of shipped weights, our `.safetensors` or `.ckpt` file, or an authors' `.pth` file."""
    path = weights_path(source)
    contents = read_tensors(path)
    if authors.is_tmo(contents):
        network, state = authors.from_tmo(contents)
        load_strictly(network, state, path)
        return Weights(network, Raft(), Recipe(confidence="official"))
    if authors.is_rgmp(contents):
        refiner, state = authors.from_rgmp(contents)
        load_strictly(refiner, state, path)
        return Weights(refiner, Dis(), Recipe(size=640))  # As many pixels as a 480p frame.
    if path.suffix == ".safetensors":
        description, state = stored_description(path), contents
    else:
        description = contents.get(DESCRIPTION)
        state = {name.removeprefix("network."): value for name, value in contents.get("state_dict", {}).items()}
    if description is None:
        raise MovosError(
            f"{path} was not written by movos, nor is it one of the authors' checkpoints. "
            "Use a run's weights.safetensors. For a backbone's weights, use backbone.pretrained=PATH."
        )
    _check_run_of(path)
    weights = _build(description, path)
    load_strictly(weights.network, _borrowed(weights.network) | state, path)
    return weights


def _check_run_of(path: Path) -> None:
    """movos 0.2.0 trained a user's own classes and stored them as ours. Only the run's config still tells."""
    folder = path.parents[1] if path.parent.name == "checkpoints" else path.parent
    is_result = path.name in {"weights.safetensors", "last.ckpt", "best.ckpt"}
    if not (is_result and (folder / "run.json").is_file() and (folder / "config.yaml").is_file()):
        return
    config = yaml.safe_load((folder / "config.yaml").read_bytes())
    for group in ("network", "flow") if "network" in config else ():
        if not (target := config[group]["_target_"]).startswith("movos."):
            raise MovosError(
                f"{path} was trained with {target}, and would run with one of movos's own classes in its place. "
                "If that is what you want, copy the file out of its run's folder."
            )


def _build(description: str, path: Path) -> Weights:
    fields, flow, recipe = parse_description(description, path)
    try:
        constructor = {network.kind: network for network in _NETWORKS}[fields["kind"]]
        return Weights(constructor(**fields["network"], pretrained=bool(fields["trunk_from_hub"])), flow, recipe)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise damaged_description(path, error) from error


def _borrowed(network: Network) -> dict[str, Tensor]:
    """The weights that come from the hub on every load, and so are not stored."""
    trunk = network.frozen_trunk()
    if trunk is None or not trunk.from_hub:
        return {}
    return trunk.state_dict(prefix=next(f"{name}." for name, module in network.named_modules() if module is trunk))
