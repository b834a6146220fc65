"""Parts: the nodes of a config that name a class or a function by `_target_`, with its arguments."""

import difflib
import pkgutil
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from inspect import Parameter, signature
from itertools import accumulate
from types import NoneType
from typing import Any, get_args, get_origin

from movos.errors import MovosError

Part = dict[str, Any]

_NAMES_BY_MODULE = {
    "api": "Segmenter",
    "types": "Frame SegmentedFrame",
    "sweeps.rows": "read_sweep",
    "methods.matting": "Matting",
    "tracking.timeline": "Timeline",
    "tracking.doubts": "Doubts",
    "tracking.tracker": "Tracker Prediction MemoryBank",
    "tracking.fast": "FastTracker",
    "tracking.sam2": "Sam2Tracker",
    "flow.estimators": "FlowEstimator Dis Raft Noise Frozen Precomputed",
    "models.backbones": "create_backbone",
    "models.tmo": "MotionAsOption PaperNetwork",
    "models.fast": "FastNetwork",
    "models.embedding": "Embedding DeepLabEmbedding FastEmbedding",
    "models.rgmp": "Rgmp",
    "models.refiner": "FastRefiner",
    "models.matting": "MattingNetwork",
    "models.protocols": "InferenceProtocol FlowOnly ImageOnly InputFusion FeatureFusion OutputFusion OutputSelection",
    "metrics.scoring": "Scoring",
    "data.clips": "Clip Still",
    "data.data_sets": (
        "Davis Davis2017 Davis2017Unsupervised Fbms YouTubeObjects LongVideos FolderSet HeldOut Duts PascalVoc"
    ),
    "data.synthetic": "SyntheticVideos SyntheticStills",
    "data.examples": "MixedExamples ReferencedExamples",
    "data.scene_examples": "SceneExamples",
    "data.composites": "CompositeExamples",
    "data.views": "PaperViews VariedViews",
    "training.modules": "MotionModule CrfModule MattingModule",
    "training.optimisation": "Optimisation",
    "training.data_module": "DataModule",
    "training.losses": "cross_entropy cross_entropy_and_iou cross_entropy_iou_and_lines nearest_triplet alpha_error",
    "training.muon": "Muon",
    "training.loggers": "Dashboard",
    "training.runs": "create_trainer",
}
# What `movos.NAME` stands for. Configs and stored runs use these names, so the modules are free to move.
PUBLIC_NAMES = {name: f"movos.{module}" for module, names in _NAMES_BY_MODULE.items() for name in names.split()}
_HYDRAS_KEYS = {"_target_", "_partial_", "_convert_", "_recursive_", "_args_"}
_AT_LEAST_ONE = {"size", "width", "frames", "save_every", "log_every_n_steps", "accumulate_grad_batches"}


def locate(target: str) -> Any:
    """The class or the function that a `_target_` names."""
    try:
        return pkgutil.resolve_name(str(target))
    except (ImportError, AttributeError, ValueError) as error:
        raise MovosError(f"Cannot import {target} ({error}). Check the name, and that PYTHONPATH has it.") from error


def is_ours(target: str) -> bool:
    return target.startswith("movos.")


def class_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def build(part: Part | None, /, **arguments: Any) -> Any:
    """Calls the part's `_target_` as Hydra's `instantiate` does, which the Python API must not import.

    `arguments` are passed as they are, and win over the part's own. An empty part gives None.
    """
    if not part:
        return None
    own = {name: value for name, value in part.items() if name not in _HYDRAS_KEYS}
    positional = part.get("_args_", [])
    if part.get("_recursive_", True):
        own, positional = _build_nested(own), _build_nested(positional)
    call = partial(locate(part["_target_"]), *positional, **own | arguments)
    if part.get("_partial_"):
        return call
    for name, parameter in list(parameters_of(part["_target_"]).items())[len(positional) :]:
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.default is parameter.empty and not is_variadic and name not in call.keywords:
            raise MovosError(f"{part['_target_']} needs the argument {name}. Give it beside the _target_.")
    return call()


def _build_nested(value: Any) -> Any:
    if isinstance(value, list):
        return [_build_nested(each) for each in value]
    if not isinstance(value, dict):
        return value
    return build(value) if "_target_" in value else {name: _build_nested(each) for name, each in value.items()}


def parameters_of(target: str) -> Mapping[str, Parameter]:
    try:
        return signature(locate(target)).parameters
    except ValueError:  # A function written in C does not tell, so it may take anything.
        return {"options": Parameter("options", Parameter.VAR_KEYWORD)}


def accepted_by(target: str, /, **arguments: Any) -> dict[str, Any]:
    """Those of the arguments that the target takes."""
    parameters = parameters_of(target)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return {name: value for name, value in arguments.items() if takes_any or name in parameters}


def check_part(part: Part, key: str, also_known: Collection[str] = ()) -> None:
    """Checks a part against its target's signature, which is its schema. `key` is the part's place in the config."""
    target, parameters = part["_target_"], parameters_of(part["_target_"])
    accepted = accepted_by(target, **part)
    for name, value in part.items():
        if name in _HYDRAS_KEYS or name in also_known:
            continue
        if name not in accepted:
            raise no_such_option(f"{key}.{name}", [f"{key}.{each}" for each in (*parameters, *also_known)])
        annotation = parameters[name].annotation if name in parameters else None
        if isinstance(value, str) and is_ours(target) and get_origin(annotation) is Callable:
            raise MovosError(f"{key}.{name} is the text {value!r}, but it holds options. Set {key}.{name}.NAME.")
        types = get_args(annotation) or (annotation,)
        if (int not in types and float not in types) or str in types:
            continue
        if isinstance(value, str) or (value is None and NoneType not in types):
            raise MovosError(f"{key}.{name} is {value!r}. Give a number, such as 2 or 0.5, with no quotes.")
        least = 1 if name in _AT_LEAST_ONE else 0
        if (is_ours(target) or name == "lr") and isinstance(value, int | float) and value < least:
            raise MovosError(f"{key}.{name} is {value}. Make it {least} or more.")


def no_such_option(
    key: str, known: Iterable[str], hint: str = "`movos train --cfg job` lists the options."
) -> MovosError:
    """Names the first step of the dotted `key` that is unknown, and the nearest `known` key, or else the `hint`."""
    names = list(dict.fromkeys(name for each in known for name in _with_parents(each)))
    unknown = next((name for name in _with_parents(key) if name not in names), key)
    parent, _, last = unknown.rpartition(".")
    at_another_depth = [name for name in names if name.rpartition(".")[2] == last]
    siblings = {name.rpartition(".")[2]: name for name in names if name.rpartition(".")[0] == parent}
    nearest = at_another_depth + [siblings[name] for name in difflib.get_close_matches(last, siblings, 1)]
    hint = f"Did you mean {nearest[0]}?" if nearest else hint
    place = f" in {parent}" if parent else ""
    return MovosError(f"There is no option {last}{place}. {hint}")


def _with_parents(key: str) -> Iterable[str]:
    return accumulate(key.split("."), "{}.{}".format)


def flattened(node: Any, key: str = "") -> dict[str, Any]:
    """The values of nested dicts, by the dotted keys that would override them."""
    if not isinstance(node, dict):
        return {key: node}
    values: dict[str, Any] = {}
    for name, child in node.items():
        values |= flattened(child, f"{key}.{name}" if key else str(name))
    return values
