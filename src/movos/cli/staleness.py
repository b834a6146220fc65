"""Whether what a run's folder holds still follows from the files and the code that its config names."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from movos.errors import MovosError
from movos.files import fingerprint
from movos.models.weights import weights_path
from movos.parts import build, flattened
from movos.sweeps.records import CHECKPOINTS, Input, RunRecord, code_hash

_FILE_OPTIONS = (
    *("weights", "start_from", "resume", "backbone.pretrained", "flow.weights"),
    *("tracker.weights", "crf.refiner", "crf.embedding"),
)
# The groups that training does not read.
_TEST_GROUPS = {"benchmark", "crf", "tracker", "tta", "protocol"}
# What training reads at every step. The other files only give it its start.
_EXAMPLES = {"data", "flow.weights"}


def current_inputs(config: dict[str, Any], folder: Path, record: RunRecord) -> dict[str, Input]:
    """By the option that names them. What cannot be found is left out: the run itself will say why."""
    paths = {f"{group} code": files for group, node in config.items() if (files := own_code(node))}
    for key in _FILE_OPTIONS:
        name = flattened(config).get(key)
        if isinstance(name, str) and name != "sam2" and (path := weights_path(name)).exists():
            paths[key] = sorted(path.iterdir()) if path.is_dir() else [path]
    if "resume" in paths and paths["resume"][0].resolve().is_relative_to(folder.resolve()):
        del paths["resume"]  # The run writes that file itself.
    data = config.get("data") or {}
    for name, parts in (("benchmark", [config["benchmark"]]), ("data", [data.get("videos"), data.get("stills")])):
        with suppress(MovosError, TypeError, OSError):
            data_sets = [build(part) for part in parts]
            if items := [item for data_set in data_sets if data_set for item in data_set.load()]:
                paths[name] = list(_folders(items))
    return {name: Input.of(each, record.inputs.get(name)) for name, each in paths.items()}


def changes(record: RunRecord, inputs: dict[str, Input]) -> list[str]:
    """What is not as at the run's last start. A training does not need its files any more once it is over."""
    changed = [] if record.code == code_hash() else ["code"]
    for name, earlier in record.inputs.items():
        if name in inputs:
            changed += [name] * (inputs[name].content != earlier.content)
        elif not _is_trained_on(name, record):
            changed.append(name)
    return changed


def check_training(record: RunRecord, folder: Path, changed: list[str]) -> None:
    """A training is never done again unasked, so one that does not fit its files any more is refused."""
    blocking = [name for name in changed if _is_trained_on(name, record)]
    if not record.is_trained:
        # After a failure, such as a damaged image, changing the data is the fix.
        goes_on = _has_training(record, folder) and record.status != "failed"
        blocking = [name for name in blocking if goes_on and name in _EXAMPLES]
    if blocking:
        raise MovosError(
            f"The files behind `{blocking[0]}` have changed since the training in {folder} read them, and it was left "
            "as it is. Choose another folder to train anew, or put the earlier files back."
        )


def note_inputs(record: RunRecord, folder: Path, inputs: dict[str, Input]) -> None:
    """Training that is already done keeps the record of what it started from."""
    if _has_training(record, folder):
        record.trained_by_earlier_code |= record.code != code_hash()
        earlier = {name: each for name, each in record.inputs.items() if _is_trained_on(name, record)}
        if record.is_trained:
            inputs = earlier | inputs
        elif record.status != "failed":
            inputs = inputs | earlier
    record.inputs, record.code = inputs, code_hash()


def own_code(node: Any) -> list[Path]:
    """The source files of the user's own modules and packages that the `_target_`s in a config's node name."""
    names = {str(value).partition(".")[0] for option, value in flattened(node).items() if option.endswith("_target_")}
    files = []
    for spec in filter(None, map(find_spec, sorted(names - {"movos", "torch", ""}))):
        if folders := spec.submodule_search_locations:
            files += [path for each in folders for path in Path(each).rglob("*.py")]
        else:
            files.append(Path(spec.origin or ""))
    return sorted(filter(Path.is_file, files))


def data_cache(config: Any) -> Path:
    """Caches tell estimators and views apart by their settings, so the user's own classes get one for their code."""
    cache = Path(config.paths.cache).expanduser()
    data = getattr(config, "data", None) or {}
    parts = {"flow": config.flow, "examples": data.get("examples") if data.get("cache_views") else None}
    if not (files := own_code(parts)):
        return cache
    return cache / "own" / fingerprint(parts, Input.of(files).content)


def _is_trained_on(name: str, record: RunRecord) -> bool:
    group = name.replace(" ", ".").partition(".")[0]
    return record.command == "train" and group not in {*_TEST_GROUPS, "code", "logger"}


def _has_training(record: RunRecord, folder: Path) -> bool:
    return record.is_trained or any((folder / CHECKPOINTS).glob("*.ckpt"))


def _folders(items: list[Any]) -> Iterator[Path]:
    """Those that hold the images of these clips and stills."""
    for item in items:
        if hasattr(item, "frames"):
            yield from {path.parent: None for path in (*item.frames.values(), *item.masks.values())}
            yield from [item.flows] if item.flows else []
        else:
            yield from (item.image.parent, item.mask.parent)
