"""Mistakes that Hydra lets through, and that would do nothing or fail deep in a run."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate
from typing import Any

from omegaconf import DictConfig, OmegaConf

from movos.commands.building import parameters_of
from movos.commands.overrides import as_typed, flattened
from movos.conf import CONFIG_FOLDER
from movos.errors import MovosError

# Lightning takes -1 for every device.
_MAY_BE_NEGATIVE = {"inference.flow_bonus", "crf.settings.handicap", "trainer.devices"}
# The last parts of the keys that cannot be 0 either. Classes that the API offers check their own.
_AT_LEAST_ONE = {"size", "width", "frames", "save_every", "log_every_n_steps", "accumulate_grad_batches"}
# The groups that hold plain options, with one of their files. Every other group names a class.
_PLAIN_GROUPS = {"backbone": "backbone/tiny", "protocol": "protocol/flow"}
_HYDRAS_KEYS = {"_target_", "_partial_", "_convert_", "_recursive_", "_args_"}
# Arguments that the commands pass themselves, whatever the config says.
_PASSED = {
    "data": {"benchmark", "flow", "cache", "seed", "stride"},
    "data.examples": {"clips", "stills", "flows", "seed"},
    "trainer": {"folder", "loggers"},
}


def check_config(config: DictConfig) -> None:
    options = flattened(OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    if "exp" in config:
        raise MovosError("The experiment's options would have no effect. Start its file with `# @package _global_`.")
    shipped = shipped_options()
    for key, value in options.items():
        if isinstance(value, str) and shipped.get(key) and shipped[key] <= {int, float}:
            raise MovosError(f"{key} is the text {value!r}. Give a number, such as 2 or 0.5, with no quotes.")
        if isinstance(value, str) and any(each.startswith(f"{key}.") for each in shipped):
            raise MovosError(f"{key} is the text {value!r}, but it holds options. Set each as {key}.NAME.")
        if isinstance(value, int | float) and key in shipped and key not in _MAY_BE_NEGATIVE:
            least = int(key.rpartition(".")[2] in _AT_LEAST_ONE)
            if value < least:
                raise MovosError(f"{key} is {value}. Make it {least} or more.")


def check_keys(config: DictConfig, command: str, settings: dict[str, Any]) -> None:
    """Refuses a key that neither the command nor an interpolation reads, in the config or in Hydra's `settings`."""
    plain, built = _read_by(command)
    typed = flattened(as_typed(config))
    settings = {name: node for name, node in settings.items() if name != "overrides"}
    referenced = [*_references(typed), *_references(flattened(settings, "hydra"))]
    for key, value in typed.items():
        group = key.partition(".")[0]
        if key in plain or any(_is_within(key, each) or _is_within(each, key) for each in referenced):
            continue
        if key == "backbone._target_":
            raise MovosError("A backbone is chosen by its name, not by a class. Use backbone=timm backbone.name=NAME.")
        if group not in built:
            raise _no_such_option(key, [*plain, *(each for each in shipped_options() if each.split(".")[0] in built)])
        if key != group and f"{group}._target_" not in typed and value is not None:
            raise MovosError(f"{key} would have no effect, as no {group} is chosen. Add {group}=NAME.")


def check_arguments(config: DictConfig) -> None:
    """Refuses a key that its `_target_` does not take. That imports each of them, torch too."""
    options = flattened(OmegaConf.to_container(config, resolve=True))
    for node in (key.removesuffix("._target_") for key in options if key.endswith("._target_")):
        if node.partition(".")[0] in _PLAIN_GROUPS:
            continue
        parameters, passed = parameters_of(options[f"{node}._target_"]), _PASSED.get(node, set())
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        if options[f"{node}._target_"] == "movos.training.runs.create_trainer":
            parameters, takes_any = {**parameters, **parameters_of("pytorch_lightning.Trainer")}, False
        for name in OmegaConf.select(config, node):
            if name in passed:
                raise MovosError(f"{node}.{name} would have no effect, as the run sets it. Remove it.")
            if not (takes_any or name in parameters or name in _HYDRAS_KEYS):
                raise _no_such_option(f"{node}.{name}", [f"{node}.{each}" for each in parameters.keys() - passed])


def _no_such_option(key: str, known: Iterable[str]) -> MovosError:
    """Names the first part of `key` that is unknown, and the nearest key at that depth."""
    names = list(dict.fromkeys(name for each in known for name in _with_parents(each)))
    unknown = next((name for name in _with_parents(key) if name not in names), key)
    parent, _, last = unknown.rpartition(".")
    siblings = {name.rpartition(".")[2]: name for name in names if name.rpartition(".")[0] == parent}
    # The same name elsewhere is a key that was put at the wrong depth.
    nearest = [name for name in names if name.rpartition(".")[2] == last]
    nearest += [siblings[name] for name in difflib.get_close_matches(last, siblings, 1)]
    hint = f"Did you mean {nearest[0]}?" if nearest else "Remove it, or use it in an interpolation."
    place = f" in {parent}" if parent else ""
    return MovosError(f"There is no option {last}{place}. {hint} Add --cfg job to list the options.")


def _with_parents(key: str) -> Iterator[str]:
    return accumulate(key.split("."), "{}.{}".format)


def _read_by(command: str) -> tuple[set[str], set[str]]:
    """The command's plain options by their dotted keys, and the top-level keys that it builds from a `_target_`."""
    own = _shipped_file(command)
    built, options = set[str](), dict[str, Any]()
    for entry in own.pop("defaults"):
        if isinstance(entry, str):
            options |= flattened(own if entry == "_self_" else _shipped_file(entry))
        elif (group := next(iter(entry))) in _PLAIN_GROUPS:
            options |= flattened(_shipped_file(_PLAIN_GROUPS[group]), group)
        else:
            built.add(group.partition("/")[0])
    built |= {key.partition(".")[0] for key in options if key.endswith("._target_")} - {"hydra"}
    return {key for key in options if key.partition(".")[0] not in {"hydra", "defaults"}}, built


def _shipped_file(name: str) -> dict[str, Any]:
    return as_typed(OmegaConf.load(CONFIG_FOLDER / f"{name}.yaml"))


def _references(options: dict[str, Any]) -> Iterator[str]:
    """The keys that interpolations name, as in `${key}`, `${.sibling}` and `${oc.select:key,default}`."""
    for key, value in options.items():
        for dots, name in re.findall(r"\$\{\s*(?:oc\.(?:select|dict\.\w+):\W*?)?(\.*)(\w[\w.-]*+)(?!:)", str(value)):
            parents = key.split(".")[: -len(dots)] if dots else []
            yield ".".join([*parents, name.rstrip(".")])


def _is_within(key: str, parent: str) -> bool:
    return f"{key}.".startswith(f"{parent}.")


@cache
def shipped_options() -> dict[str, set[type]]:
    """Each group and each dotted key of conf/, with the types of the values that it is given there."""
    options = defaultdict[str, set[type]](set)
    for path in CONFIG_FOLDER.rglob("*.yaml"):
        text = path.read_text(encoding="utf-8")
        group = "" if "@package _global_" in text else ".".join(path.parent.relative_to(CONFIG_FOLDER).parts)
        for key, value in {group: None, **flattened(OmegaConf.to_container(OmegaConf.create(text)), group)}.items():
            options[key] |= set() if value is None or "${" in str(value) else {type(value)}
    return dict(options)
