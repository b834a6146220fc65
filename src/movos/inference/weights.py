"""Weight files: safetensors with a plain, versioned description. Loading runs no code from the file."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from movos.errors import MovosError
from movos.files import replacing
from movos.flow.estimators import Dis, FlowEstimator, Raft, estimator_from
from movos.inference import authors
from movos.inference.recipe import Recipe
from movos.models.embedding import DeepLabEmbedding, FastEmbedding
from movos.models.fast import FastNetwork
from movos.models.motion_as_option import PaperNetwork
from movos.models.network import Network
from movos.models.pretrained import load_strictly, read_tensors
from movos.models.rgmp import Rgmp

FORMAT_VERSION = 1
# The key of the description, in a safetensors header and in a Lightning checkpoint.
DESCRIPTION = "movos"
SHIPPED = Path(__file__).resolve().parents[1] / "weights"
_NETWORKS: list[type[Network]] = [PaperNetwork, FastNetwork, DeepLabEmbedding, FastEmbedding, Rgmp]


@dataclass(frozen=True)
class Weights:
    """A network, the flow estimator that it was trained with, and how to run it."""

    network: Network
    flow: FlowEstimator
    recipe: Recipe

    def describe(self) -> str:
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

    def save(self, path: Path) -> None:
        borrowed = _borrowed(self.network)
        state = {name: value.contiguous() for name, value in self.network.state_dict().items() if name not in borrowed}
        with replacing(path) as scratch:
            # safetensors' own save_file makes a file that only its owner can read.
            scratch.write_bytes(save(state, metadata={DESCRIPTION: self.describe()}))


def load_weights(source: str | Path) -> Weights:
    """`source` is the name of shipped weights, our `.safetensors` or `.ckpt` file, or an authors' `.pth` file."""
    shipped = {path.stem: path for path in SHIPPED.glob("*.safetensors")}
    path = shipped.get(str(source), Path(source).expanduser())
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
        with safe_open(path, "pt") as file:
            description, state = (file.metadata() or {}).get(DESCRIPTION), contents
    else:
        description = contents.get(DESCRIPTION)
        state = {name.removeprefix("network."): value for name, value in contents.get("state_dict", {}).items()}
    if description is None:
        raise MovosError(
            f"{path} was not written by movos, nor is it one of the authors' checkpoints. "
            "Use a run's weights.safetensors. For a backbone's weights, use backbone.pretrained=PATH."
        )
    weights = _build(description, path)
    load_strictly(weights.network, _borrowed(weights.network) | state, path)
    return weights


def _build(description: str, path: Path) -> Weights:
    try:
        fields: dict[str, Any] = json.loads(description)
        if fields["format"] > FORMAT_VERSION:
            raise MovosError(f"{path} has format {fields['format']}, from a newer movos. Upgrade movos to read it.")
        constructor = {network.kind: network for network in _NETWORKS}[fields["kind"]]
        network = constructor(**fields["network"], pretrained=bool(fields["trunk_from_hub"]))
        return Weights(network, estimator_from(fields["flow"]), Recipe(**fields["recipe"]))
    except (KeyError, TypeError, ValueError) as error:
        raise MovosError(f"The description in {path} is damaged ({error!r}). Use another copy of the file.") from error


def _borrowed(network: Network) -> dict[str, Tensor]:
    """The weights that come from the hub on every load, and so are not stored."""
    trunk = network.frozen_trunk()
    if trunk is None or not trunk.from_hub:
        return {}
    return trunk.state_dict(prefix=next(f"{name}." for name, module in network.named_modules() if module is trunk))
