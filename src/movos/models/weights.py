"""Weight files: safetensors with a plain, versioned description. A file never chooses code to import or to run.

Opening one imports no torch until its network is built, which a compiled graph in the cache makes needless.
"""

import copy
import hashlib
import json
import operator
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from movos.config import InferenceConfig
from movos.errors import MovosError
from movos.files import file_hash, replacing
from movos.flow.estimators import Dis, FlowEstimator, Raft, estimator_from
from movos.models.protocols import InferenceProtocol
from movos.parts import Part, accepted_by, class_name, is_ours, locate
from movos.runtime.program import Program

if TYPE_CHECKING:
    from movos.models.network import Network

# Format 2 is format 1 with the names of a user's own classes. Files that need none are still written as format 1.
FORMAT_VERSION = 2
# The key of the description, in a safetensors header and in a Lightning checkpoint.
DESCRIPTION = "movos"
SHIPPED = Path(__file__).resolve().parents[1] / "weights"
# The class and the role of each of our networks, by the `kind` that a file stores. A user's kind is its class's name.
_NETWORKS = {
    "tmo": ("movos.PaperNetwork", "motion"),
    "fast": ("movos.FastNetwork", "motion"),
    "deeplab_embedding": ("movos.DeepLabEmbedding", "embedding"),
    "fast_embedding": ("movos.FastEmbedding", "embedding"),
    "rgmp": ("movos.Rgmp", "refiner"),
    "fast_refiner": ("movos.FastRefiner", "refiner"),
    "matting": ("movos.MattingNetwork", "matting"),
}
_OUR_BACKBONES = "movos.create_backbone"


@dataclass(frozen=True)
class Model:
    """A network's weights, and how they are run. `build` makes a copy of the network for each caller.

    `role` is `motion` for a motion-as-option network, `embedding` or `refiner` for the CRF's, or `matting`. `identity`
    is a hash of the weights, by which compiled graphs are stored, or None where a user's own code runs.
    """

    kind: str
    role: str
    flow: FlowEstimator
    inference: InferenceConfig
    build: Callable[[], Any]
    identity: str | None

    @classmethod
    def of(cls, network: "Network", flow: FlowEstimator, inference: InferenceConfig) -> "Model":
        """For a network in memory. Make another once its weights have changed."""
        kind = kind_of(type(network))
        digest = hashlib.sha256(json.dumps([kind, network.settings]).encode())
        for tensor in network.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        identity = None if _has_own_code(kind, network.settings) else digest.hexdigest()
        return cls(kind, network.role, flow, inference, lambda: copy.deepcopy(network).cpu(), identity)

    def program(self, call: Any = operator.call, features: int = 0, is_opaque: bool = False) -> Program:
        """The network on uint8 images, for a runtime. `call` and `features` are those of `OnImages`."""

        def build() -> Any:
            from movos.models.network import OnImages

            return OnImages(self.build(), call, features)

        # A graph of the user's own code is never stored, as nothing would tell when that code changes.
        name = class_name(type(call)) if isinstance(call, InferenceProtocol) else f"movos.{call.__name__}"
        return Program(build, (self.identity, name) if self.identity and is_ours(name) else None, is_opaque)


def kind_of(network: type) -> str:
    name = class_name(network)
    kinds = {target: kind for kind, (target, _) in _NETWORKS.items()}
    return kinds.get(f"movos.{network.__name__}", name) if is_ours(name) else name


def role_of(target: str) -> str:
    if (role := getattr(locate(target), "role", None)) is None:
        bases = "movos.MotionAsOption, movos.Embedding or movos.Rgmp"
        raise MovosError(f"network._target_ is {target}. Make that a subclass of {bases}.")
    return role


def weights_path(source: str | Path) -> Path:
    shipped = {path.stem: path for path in SHIPPED.glob("*.safetensors")}
    return shipped.get(str(source), Path(source).expanduser().absolute())


def describe(network: "Network", flow: FlowEstimator, inference: InferenceConfig) -> str:
    trunk = network.frozen_trunk()
    try:
        return _as_json(kind_of(type(network)), network.settings, flow, inference, bool(trunk and trunk.from_hub))
    except TypeError as error:
        raise MovosError(f"Weights store their network's arguments, so give it plain values only ({error}).") from error


def _as_json(kind: str, settings: Part, flow: FlowEstimator, inference: InferenceConfig, from_hub: bool = False) -> str:
    names_own_classes = _has_own_code(kind, settings) or not is_ours(class_name(type(flow)))
    fields = {"format": FORMAT_VERSION if names_own_classes else 1, "kind": kind, "network": settings}
    return json.dumps(fields | {"trunk_from_hub": from_hub, "flow": flow.describe(), "recipe": asdict(inference)})


def save_weights(path: Path, network: "Network", flow: FlowEstimator, inference: InferenceConfig) -> None:
    from safetensors.torch import save

    borrowed = network.borrowed_state()
    state = {name: value.contiguous().clone() for name, value in network.state_dict().items() if name not in borrowed}
    with replacing(path) as scratch:
        # safetensors' own save_file makes a file that only its owner can read.
        scratch.write_bytes(save(state, metadata={DESCRIPTION: describe(network, flow, inference)}))


def open_model(source: str | Path, network: str | None = None, backbone: str | None = None) -> Model:
    """From a shipped name or a file. Only the `_target_`s that the user names can stand for classes outside movos."""
    path = weights_path(source)
    if (text := _header(path)) is None:
        return _open_pickle(path, network, backbone)
    description = _Description(text, path, network, backbone)
    content = file_hash(path)

    def build() -> "Network":
        from movos.models.state_dicts import read_tensors

        built = description.build(read_tensors(path))
        # Its compiled graph would be stored as that of the earlier weights.
        if file_hash(path) != content:
            raise MovosError(f"{path} has changed since it was opened. Start again, to use the new weights.")
        return built

    identity = None if _has_own_code(description.kind, description.settings) else content
    return Model(description.kind, description.role, description.flow, description.inference, build, identity)


def _header(path: Path) -> str | None:
    """None unless this is a safetensors file of ours."""
    try:
        with safe_open(path, "np") as file:
            return (file.metadata() or {}).get(DESCRIPTION)
    except (OSError, SafetensorError):
        return None


def _open_pickle(path: Path, network: str | None, backbone: str | None) -> Model:
    """A Lightning checkpoint of ours, or one of the authors'."""
    from movos.models import authors
    from movos.models.state_dicts import read_tensors

    contents = read_tensors(path)
    if authors.is_tmo(contents):
        settings, state = authors.from_tmo(contents)
        text = _as_json("tmo", settings, Raft(), InferenceConfig(confidence="official"))
    elif authors.is_rgmp(contents):
        settings, state = authors.from_rgmp(contents)
        text = _as_json("rgmp", settings, Dis(), InferenceConfig(size=640))  # As many pixels as 480p.
    elif isinstance(contents.get(DESCRIPTION), str):
        text = contents[DESCRIPTION]
        state = {name.removeprefix("network."): value for name, value in contents.get("state_dict", {}).items()}
    else:
        raise MovosError(
            f"{path} was not written by movos, nor is it one of the authors' checkpoints. "
            "Use a run's weights.safetensors. For a backbone's weights, use backbone.pretrained=PATH."
        )
    description = _Description(text, path, network, backbone)
    return Model.of(description.build(state), description.flow, description.inference)


class _Description:
    """A file's description, checked against the classes that the user has named."""

    def __init__(self, text: str, path: Path, network: str | None, backbone: str | None) -> None:
        self.path = path
        try:
            fields = json.loads(text)
            if fields["format"] > FORMAT_VERSION:
                raise MovosError(f"{path} has format {fields['format']}, from a newer movos. Upgrade movos to read it.")
            if fields["format"] == 1:
                fields = _with_classes_of_run(fields, path)
            self.kind, self.settings = str(fields["kind"]), dict(fields["network"])
            self.flow, self.inference = estimator_from(fields["flow"]), InferenceConfig(**fields["recipe"])
            self.trunk_from_hub = bool(fields["trunk_from_hub"])
            self.target, self.role = (self.kind, "") if "." in self.kind else _NETWORKS[self.kind]
        except (KeyError, TypeError, ValueError) as error:
            raise self._damaged(error) from error
        self._take_named_network(network)
        self._check_named_backbone(backbone)

    def _take_named_network(self, named: str | None) -> None:
        """A user's class may also take over our weights, as a subclass with other methods does."""
        named_kind = kind_of(locate(named)) if named else self.kind
        if self.kind not in _NETWORKS and (named is None or self.kind not in (named, named_kind)):
            raise self._unnamed("network", self.kind)
        if named and named_kind not in _NETWORKS:
            self.kind, self.target, self.role = named_kind, named, role_of(named)
        elif named_kind != self.kind:
            raise MovosError(f"{self.path} holds a network of kind {self.kind}, not {named}. Use the one that made it.")

    def _check_named_backbone(self, named: str | None) -> None:
        stored = set(_targets(self.settings)) - {_OUR_BACKBONES}
        if unnamed := stored - {named}:
            raise self._unnamed("backbone", min(unnamed))
        if named not in {None, _OUR_BACKBONES, *stored}:
            raise MovosError(f"{self.path} was not trained with the backbone {named}. Leave the backbone out.")

    def build(self, state: dict[str, Any]) -> "Network":
        import torch

        from movos.models.state_dicts import load_strictly

        # The random start that is overwritten must not use up the caller's numbers.
        with torch.random.fork_rng([]):
            try:
                pretrained = accepted_by(self.target, pretrained=self.trunk_from_hub)
                network = locate(self.target)(**self.settings | pretrained)
            except (KeyError, TypeError, ValueError, RuntimeError) as error:
                raise self._damaged(error) from error
        load_strictly(network, network.borrowed_state() | state, self.path)
        return network

    def _unnamed(self, group: str, name: str) -> MovosError:
        return MovosError(
            f"{self.path} was trained with {name}, and a weights file never chooses code to import. If you trust that "
            f"class, name it with +{group}._target_={name} (after --set in `movos segment`)."
        )

    def _damaged(self, error: Exception) -> MovosError:
        return MovosError(f"The description in {self.path} is damaged, or does not fit its class ({error!r}).")


def _has_own_code(kind: str, settings: dict[str, Any]) -> bool:
    return kind not in _NETWORKS or any(target != _OUR_BACKBONES for target in _targets(settings))


def _targets(node: Any) -> Iterator[str]:
    """Every `_target_` in plain values, at any depth."""
    if isinstance(node, dict) and "_target_" in node:
        yield str(node["_target_"])
    if isinstance(node, dict | list | tuple):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _targets(child)


def _with_classes_of_run(fields: dict[str, Any], path: Path) -> dict[str, Any]:
    """movos 0.2.0 stored a user's own classes as ours. Only the config in the run's folder still tells."""
    folder = path.parents[1] if path.parent.name == "checkpoints" else path.parent
    is_result = path.name in {"weights.safetensors", "last.ckpt", "best.ckpt"}
    if not (is_result and (folder / "run.json").is_file() and (folder / "config.yaml").is_file()):
        return fields
    import yaml

    config = yaml.safe_load((folder / "config.yaml").read_bytes())
    if "optimisation" in config and not is_ours(target := config["network"]["_target_"]):
        fields = fields | {"kind": target}
    if "optimisation" in config and not is_ours(target := config["flow"]["_target_"]):
        fields = fields | {"flow": {"name": target}}
    return fields
