"""What a run's folder holds: its `run.json`, with hashes of its inputs, and a sweep's `sweep.json`."""

import csv
import hashlib
import os
import platform
import secrets
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from movos.files import file_hash, fingerprint, list_files, read_json, write_json
from movos.io.images import IMAGE_SUFFIXES


@dataclass(frozen=True)
class Input:
    """`paths` are files, and folders that stand for their images. `content` hashes their names and bytes.

    `stamp` hashes their sizes and dates. While it holds, the files need not be read again.
    """

    paths: tuple[str, ...]
    stamp: str
    content: str

    @classmethod
    def of(cls, paths: Iterable[Path], earlier: "Input | None" = None) -> Self:
        places = list(dict.fromkeys(path.absolute() for path in paths))
        files = [file for place in places for file in _files_at(place)]
        statuses = [(str(file), file.stat()) for file in files]
        stamp = fingerprint([(name, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for name, each in statuses])
        if earlier and earlier.stamp == stamp:
            content = earlier.content
        else:
            content = fingerprint([(file.name, file_hash(file)) for file in files])
        return cls(tuple(map(str, places)), stamp, content)

    def has_changed(self) -> bool:
        """False if none of it is here to compare, as when the run's folder came from another machine."""
        places = [Path(path) for path in self.paths]
        return any(place.exists() for place in places) and self.of(places, self).content != self.content


def _files_at(place: Path) -> list[Path]:
    return [file for file in list_files(place, IMAGE_SUFFIXES) or [place] if file.is_file()]


@cache
def code_hash() -> str:
    """Of the code of movos, but for the parts that only show results."""
    package = Path(__file__).parents[1]
    files = [path for path in package.rglob("*.py") if path.parent.name not in {"sweeps", "conf"}]
    return fingerprint(sorted(path.read_text("utf-8") for path in files))


RUN, SWEEP, CONFIG, SCORES, DETAILS = "run.json", "sweep.json", "config.yaml", "scores.json", "details.json"
WEIGHTS, CHECKPOINTS, MASKS, METRICS = "weights.safetensors", "checkpoints", "masks", "log/metrics.csv"
LAST_CHECKPOINT = f"{CHECKPOINTS}/last.ckpt"
# Of `run.json` and `sweep.json`. A run or a sweep keeps the one that it started with, and with it its defaults.
FORMAT_VERSION = 2
_PACKAGES = ("movos", "torch", "pytorch-lightning", "hydra-core", "timm", "transformers", "numpy", "wandb")


@dataclass
class RunRecord:
    """
    Args:
        overrides: as typed, by key. `directory` is where they were typed, and what relative paths start from.
        group: the name of the sweep, if the run is a job of one.
        status: `unfinished`, which covers running and killed, `failed` or `finished`.
        weights: in format 1, a hash of the file that an evaluation scored.
        starts: the commit and the versions, for the first start and for each that resumed it.
        inputs, code: what the result came from. The files are named by their option, and `code` is `code_hash()`.
        trained: whether training is over, so that at most the test is left.
        held_out: J&F on held-out training videos, of the weights that the run kept or scored.
    """

    command: str
    overrides: dict[str, str]
    directory: str
    seed: int
    group: str | None = None
    wandb_id: str = field(default_factory=lambda: secrets.token_hex(6))
    status: str = "unfinished"
    error: str | None = None
    weights: str | None = None
    starts: list[dict[str, Any]] = field(default_factory=list)
    inputs: dict[str, Input] = field(default_factory=dict)
    code: str | None = None
    trained: bool = False
    trained_by_earlier_code: bool = False
    held_out: float | None = None
    format: int = FORMAT_VERSION

    @property
    def is_trained(self) -> bool:
        return self.trained or (self.command, self.status) == ("train", "finished")

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        if not (folder / RUN).is_file():
            return None
        fields = {"format": 1, "inputs": {}} | read_json(folder / RUN)
        inputs = {name: Input(**each | {"paths": tuple(each["paths"])}) for name, each in fields["inputs"].items()}
        return cls(**fields | {"inputs": inputs})

    def write(self, folder: Path) -> None:
        write_json(folder / RUN, asdict(self))


@dataclass(frozen=True)
class SweepRecord:
    """`arguments` start the sweep again from `directory`. `jobs` are the overrides of each job that it plans.

    `precision` is what a sweep of format 1 started with.
    """

    command: str
    arguments: list[str]
    directory: str
    jobs: list[dict[str, str]]
    format: int = FORMAT_VERSION
    precision: str | None = None

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        return cls(**{"format": 1} | read_json(folder / SWEEP)) if (folder / SWEEP).is_file() else None

    def write(self, folder: Path) -> None:
        write_json(folder / SWEEP, asdict(self))


def read_curves(folder: Path) -> dict[int, dict[str, float]]:
    """What a run has logged, by step."""
    # What follows the last line break is empty, or a row that a full disk cut short.
    lines = (folder / METRICS).read_text("utf-8").split("\n")[:-1] if (folder / METRICS).is_file() else []
    rows = ({name: float(value) for name, value in row.items() if value} for row in csv.DictReader(lines))
    return {int(row.pop("step")): row for row in rows}


def by_key(overrides: list[str]) -> dict[str, str]:
    return {key.lstrip("+"): value for key, _, value in (each.partition("=") for each in overrides)}


def environment() -> dict[str, Any]:
    """`changes` is a hash of what is not committed, if anything. An installed copy has no commit."""
    checkout = Path(__file__).parents[3]

    def git(*arguments: str) -> bytes:
        return subprocess.run(["git", *arguments], cwd=checkout, capture_output=True).stdout

    record: dict[str, Any] = {"commit": None, "changes": None, "python": platform.python_version()}
    record["gpus"] = os.environ.get("CUDA_VISIBLE_DEVICES")
    if (checkout / ".git").exists() and (checkout / "src/movos").is_dir() and shutil.which("git"):
        changes = git("diff", "HEAD")
        record["commit"] = git("rev-parse", "HEAD").decode().strip()
        record["changes"] = hashlib.sha256(changes).hexdigest()[:16] if changes else None
    return record | {name: version(name) for name in _PACKAGES}
