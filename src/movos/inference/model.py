"""What inference needs to know of a network. Opening one of our weight files for that imports no torch."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from movos.errors import MovosError
from movos.files import file_hash
from movos.flow.estimators import FlowEstimator, estimator_from
from movos.inference.recipe import Recipe

if TYPE_CHECKING:
    from movos.models.network import Network

FORMAT_VERSION = 1
# The key of the description, in a safetensors header and in a Lightning checkpoint.
DESCRIPTION = "movos"
SHIPPED = Path(__file__).resolve().parents[1] / "weights"


@dataclass(frozen=True)
class Model:
    """`build` makes a network of its own for each caller. `identity` is a hash of the weights, if any."""

    kind: str
    flow: FlowEstimator
    recipe: Recipe
    build: Callable[[], "Network"]
    identity: str | None


def finds_objects(kind: str) -> bool:
    """Whether networks of this kind are motion-as-option networks, and not the CRF's."""
    return kind in {"tmo", "fast"}


def open_model(source: str | Path) -> Model:
    """Takes what `load_weights` takes, but puts off loading where the file's header says enough."""
    path = weights_path(source)

    def load() -> Any:
        from movos.inference.weights import load_weights

        return load_weights(path)

    if (description := stored_description(path)) is None:
        return load().model()
    fields, flow, recipe = parse_description(description, path)
    identity = file_hash(path)

    def build() -> "Network":
        network = load().network
        # Its compiled graph would be stored as that of the earlier weights.
        if file_hash(path) != identity:
            raise MovosError(f"{path} has changed since it was opened. Start again, to use the new weights.")
        return network

    return Model(fields["kind"], flow, recipe, build, identity)


def weights_path(source: str | Path) -> Path:
    shipped = {path.stem: path for path in SHIPPED.glob("*.safetensors")}
    return shipped.get(str(source), Path(source).expanduser().absolute())


def stored_description(path: Path) -> str | None:
    """None unless this is a safetensors file of ours."""
    try:
        with safe_open(path, "np") as file:
            return (file.metadata() or {}).get(DESCRIPTION)
    except (OSError, SafetensorError):
        return None


def parse_description(description: str, path: Path) -> tuple[dict[str, Any], FlowEstimator, Recipe]:
    try:
        fields: dict[str, Any] = json.loads(description)
        if fields["format"] > FORMAT_VERSION:
            raise MovosError(f"{path} has format {fields['format']}, from a newer movos. Upgrade movos to read it.")
        return fields | {"kind": str(fields["kind"])}, estimator_from(fields["flow"]), Recipe(**fields["recipe"])
    except (KeyError, TypeError, ValueError) as error:
        raise damaged_description(path, error) from error


def damaged_description(path: Path, error: Exception) -> MovosError:
    return MovosError(f"The description in {path} is damaged ({error!r}). Use another copy of the file.")
