"""Prompts as a JSON file. docs/prompts.md describes the format."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from movos.errors import MovosError
from movos.files import write_json
from movos.io.images import check_size
from movos.io.run_lengths import run_lengths
from movos.types import Prompt

FORMAT = 1
_KEYS = {"format", "size", "automatic", "prompts"}
_PROMPT_KEYS = {"frame", "object", "points", "exclude", "box", "mask", "keeps_id"}


@dataclass
class PromptsFile:
    """`size` is the frames' (width, height), if it is known. With `automatic`, object 1 starts as the main object."""

    prompts: list[Prompt] = field(default_factory=list)
    size: tuple[int, int] | None = None
    automatic: bool = False

    def write(self, path: Path) -> None:
        stored = {"format": FORMAT, "size": self.size, "automatic": self.automatic}
        write_json(path, stored | {"prompts": list(map(_stored, self.prompts))})

    @classmethod
    def read(cls, path: Path) -> "PromptsFile":
        try:
            stored = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
            return cls._parsed(stored)
        except OSError as error:
            raise MovosError(f"Cannot read {path} ({error.strerror}). Check the path.") from error
        except (ValueError, RecursionError) as error:
            raise MovosError(f"{path} is not a prompts file: {error}.") from error

    @classmethod
    def _parsed(cls, stored: Any) -> "PromptsFile":
        if isinstance(stored, dict) and type(version := stored.get("format")) is int and version > FORMAT:
            raise ValueError(f"it has format {version}, and this movos reads format {FORMAT}. Upgrade movos")
        _check_keys(stored, _KEYS, "it")
        if stored.get("format") != FORMAT or not isinstance(stored.get("prompts"), list):
            raise ValueError(f'it needs "format": {FORMAT}, and a list of "prompts"')
        size = None if stored.get("size") is None else _numbers(stored["size"], 2, "size", (int,))
        prompts = [_prompt(each, f"prompts[{place}]", size) for place, each in enumerate(stored["prompts"])]
        return cls(prompts, size, _typed(stored, "automatic", False, "it"))


def _stored(prompt: Prompt) -> dict[str, Any]:
    optional = {"points": prompt.points, "exclude": prompt.exclude, "box": prompt.box, "keeps_id": prompt.keeps_id}
    stored = {"frame": prompt.frame, "object": prompt.object_id} | {key: each for key, each in optional.items() if each}
    return stored if prompt.mask is None else stored | {"mask": " ".join(map(str, run_lengths(prompt.mask)))}


def _prompt(stored: Any, name: str, size: tuple[int, int] | None) -> Prompt:
    _check_keys(stored, _PROMPT_KEYS, name)
    points, exclude = (
        tuple(_numbers(each, 2, f"each of {name}.{key}") for each in _typed(stored, key, [], name))
        for key in ("points", "exclude")
    )
    box = _numbers(stored["box"], 4, f"{name}.box") if "box" in stored else None
    mask = _mask(_typed(stored, "mask", "", name), size, name) if "mask" in stored else None
    if not (points or exclude or box) and mask is None:
        raise ValueError(f"{name} has no points, box or mask")
    frame, object_id = _typed(stored, "frame", 0, name), _typed(stored, "object", 1, name)
    return Prompt(frame, object_id, mask, _typed(stored, "keeps_id", False, name), points, exclude, box)


def _mask(text: str, size: tuple[int, int] | None, name: str) -> np.ndarray:
    runs = [int(each) for each in text.split() if each.isdecimal()]
    if size is None or len(runs) != len(text.split()) or sum(runs) != size[0] * size[1]:
        raise ValueError(f"{name}.mask must be run lengths that add up to the pixels of the file's size")
    check_size(size[1], size[0], name)
    return np.ascontiguousarray(np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size).T)


def _check_keys(stored: Any, known: set[str], name: str) -> None:
    if not isinstance(stored, dict):
        raise ValueError(f"{name} must be an object in braces")
    if unknown := stored.keys() - known:
        raise ValueError(f"{name} has the key {min(unknown)!r}. The keys are {', '.join(sorted(known))}")


def _typed(stored: dict[str, Any], key: str, default: Any, name: str) -> Any:
    if type(value := stored.get(key, default)) is not type(default):
        kind = {bool: "true or false", int: "a whole number", list: "a list", str: "text"}[type(default)]
        raise ValueError(f"{name} needs {kind} for {key}")
    return value


def _numbers(stored: Any, count: int, name: str, kinds: tuple[type, ...] = (int, float)) -> Any:
    if not isinstance(stored, list) or len(stored) != count or any(type(each) not in kinds for each in stored):
        raise ValueError(f"{name} must be a list of {count} numbers")
    return tuple(stored)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON readers keep only the last of two like keys, which would drop clicks."""
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise ValueError(f"the key {max(keys, key=keys.count)!r} comes twice in one object")
    return dict(pairs)
