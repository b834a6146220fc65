"""From run folders to the rows of a table: one for each set of overrides, over its seeds."""

import math
import os
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import yaml

from movos.errors import MovosError
from movos.files import natural_key, read_json
from movos.metrics.report import Report, headline
from movos.sweeps.records import CONFIG, DETAILS, RUN, SCORES, SWEEP, WEIGHTS, Input, RunRecord, SweepRecord, code_hash

# What every table says of its scores. Seeds share a row only if all of it but the weights is the same.
SETUP = ("sequences", "stride", "weights", "engine", "precision")
_UNKNOWN = "unknown"
_SETS_THE_TEST = re.compile(r"benchmark|sequences|data\.hold_out_every")


@dataclass(frozen=True)
class Run:
    """`figures` are in percent, but for `fps`. A job that was planned and never started has no `folder`.

    A finished run is `stale` if its files or the code have changed since, and `note` then says which.
    `setup` is that of its `scores.json`, and `frames` is how many were scored.
    """

    overrides: dict[str, str]
    status: str
    folder: Path | None = None
    figures: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    setup: dict[str, Any] = field(default_factory=dict)
    frames: int = 0
    note: str = ""


@dataclass(frozen=True)
class Row:
    """`options` are the overrides in which rows differ, and `label` is the same as text.

    `paper` has its figures for a row on the whole benchmark. `best_on` names the figure, if this row leads in it.
    """

    label: str
    runs: list[Run]
    paper: dict[str, float] = field(default_factory=dict)
    options: dict[str, str] = field(default_factory=dict)
    best_on: str | None = None

    @property
    def status(self) -> str:
        """Such as `2 finished, 1 failed`."""
        counts = Counter(run.status for run in self.runs)
        return ", ".join(f"{count} {status}" for status, count in counts.items()) or "not run"

    @property
    def setup(self) -> dict[str, Any]:
        """By `SETUP`, and empty without a score. `weights` lists each seed's, with the start of its hash."""
        setups = [run.setup for run in self.runs if run.setup]
        hashes = defaultdict[str, dict[str, None]](dict)
        for setup in setups:
            for key in filter(setup.get, ("weights", "tracker", "embedding", "refiner")):
                hashes[setup[key]] |= {setup[f"{key}_hash"][:8]: None} if setup.get(f"{key}_hash") else {}
        weights = ", ".join(f"{name} ({' '.join(each)})" if each else name for name, each in hashes.items())
        return {key: setups[0][key] for key in SETUP} | {"weights": weights} if setups else {}

    @property
    def note(self) -> str:
        return "; ".join(dict.fromkeys(run.note for run in self.runs if run.note))

    def mean(self, figure: str) -> float | None:
        return fmean(values) if (values := self._values(figure)) else None

    def spread(self, figure: str) -> float | None:
        """The sample standard deviation over seeds, if there are several."""
        return stdev(values) if len(values := self._values(figure)) > 1 else None

    def _values(self, figure: str) -> list[float]:
        return [run.figures[figure] for run in self.runs if figure in run.figures]


def read_sweep(*folders: str | os.PathLike[str]) -> list[Row]:
    """The rows that `movos table` prints, for the runs in and below the folders."""
    has_changed = cache(Input.has_changed)  # The runs of a sweep share their data, which is read once.
    runs = [run for folder in folders for run in _runs(Path(folder).expanduser(), has_changed)]
    published = tomllib.loads(Path(__file__).with_name("published.toml").read_text("utf-8"))
    benchmarks = published.pop("benchmarks")
    tables = dict.fromkeys(run.overrides.get("table", "") for run in runs)
    papers = [row for table in tables for row in published.get(table, [])]
    unmatched = [paper for paper in papers if not any(_is_about(paper, run.overrides) for run in runs)]
    keys = dict.fromkeys(key for run in runs for key in run.overrides if key != "seed")
    varied = [key for key in keys if len({run.overrides.get(key) for run in runs}) > 1]
    varied += [key for key in keys if key not in varied and any(_differs(paper, key, runs) for paper in unmatched)]
    groups = defaultdict(list)
    for run in runs:
        groups[tuple(_options(run.overrides, varied).items())].append(run)
    rows = []
    for options, members in groups.items():
        paper = next((each for each in papers if _is_about(each, members[0].overrides)), None)
        for own, seeds in _rows_of(members):
            is_comparable = paper and _cover(seeds, benchmarks[paper["where"]["benchmark"]])
            label = _label(dict(options), own, "defaults" if varied else "all")
            rows.append(Row(label, seeds, _figures(paper) if paper and is_comparable else {}, dict(options) | own))
    not_run = [_options(paper["where"], varied) for paper in unmatched]
    return _with_best(_in_order(rows, varied)) + [Row(_label(each, {}, ""), [], options=each) for each in not_run]


def as_number(value: str | None) -> float | None:
    """An override's value, if it is a number."""
    try:
        return number if math.isfinite(number := float(value or "")) else None
    except ValueError:
        return None


def _in_order(rows: list[Row], keys: list[str]) -> list[Row]:
    """By each option in turn: numbers by size, and other values in the order in which they first come."""
    texts = {key: list(dict.fromkeys(row.options.get(key) for row in rows)) for key in keys}

    def place(key: str, value: str | None) -> tuple[bool, float]:
        number = as_number(value)
        return (False, texts[key].index(value)) if number is None else (True, number)

    return sorted(rows, key=lambda row: [place(key, row.options.get(key)) for key in keys])


def _with_best(rows: list[Row]) -> list[Row]:
    """Marks the leader among the rows with the same test. Held-out scores decide, if all of those have them."""
    rivals = defaultdict(list)
    for row in filter(lambda row: row.mean("JF") is not None or row.mean("held_out") is not None, rows):
        test = [(key, value) for key, value in row.options.items() if _SETS_THE_TEST.match(key)]
        rivals[*test, row.setup.get("sequences"), row.setup.get("stride")].append(row)
    leaders: dict[int, str] = {}
    for group in filter(lambda group: len(group) > 1, rivals.values()):
        figure = "held_out" if all(row.mean("held_out") is not None for row in group) else "JF"
        best = max(row.mean(figure) or 0 for row in group)
        leaders |= {id(row): figure for row in group if row.mean(figure) == best}
    return [replace(row, best_on=leaders.get(id(row))) for row in rows]


def _rows_of(runs: list[Run]) -> list[tuple[dict[str, str], list[Run]]]:
    """Runs with the same overrides, split so that a mean is over seeds alone, with what tells the parts apart."""
    if len({run.overrides.get("seed", "0") for run in runs}) < len(runs):  # The same run twice is no spread.
        return [({"folder": str(run.folder)}, [run]) for run in runs]
    alike = defaultdict(list)
    for run in filter(lambda run: run.setup, runs):
        alike[run.status, *(run.setup[key] for key in SETUP if key != "weights")].append(run)
    if len(alike) < 2:
        return [({}, runs)]
    parts = filter(None, [*alike.values(), [run for run in runs if not run.setup]])
    return [({"seed": ",".join(run.overrides.get("seed", "0") for run in part)}, part) for part in parts]


def _cover(runs: list[Run], benchmark: dict[str, int]) -> bool:
    """Whether there are scores, and each is on the whole benchmark."""
    found = [run.setup | {"frames": run.frames} for run in runs if run.setup]
    return bool(found) and all((benchmark | {"stride": 1}).items() <= each.items() for each in found)


def _options(overrides: dict[str, str], keys: list[str]) -> dict[str, str]:
    return {key: overrides[key] for key in keys if key in overrides}


def _label(options: dict[str, str], own: dict[str, str], default: str) -> str:
    parts = [f"{key}={value}" for key, value in options.items()] or [default]
    return " ".join(parts + [f"{key}={value}" for key, value in own.items()])


def _is_about(paper: dict[str, Any], overrides: dict[str, str]) -> bool:
    return paper["where"].items() <= overrides.items()


def _differs(paper: dict[str, Any], key: str, runs: list[Run]) -> bool:
    return key in paper["where"] and paper["where"][key] != runs[0].overrides.get(key)


def _figures(paper: dict[str, Any]) -> dict[str, float]:
    return {name: value for name, value in paper.items() if name != "where"}


def _runs(root: Path, has_changed: Callable[[Input], bool]) -> list[Run]:
    folders = {path.parent for name in (RUN, SCORES) for path in root.rglob(name)}
    in_order = sorted(folders, key=lambda folder: (folder.parent, natural_key(folder)))
    runs = [_run(folder, has_changed) for folder in in_order]
    for path in sorted(root.rglob(SWEEP)):
        started = [run.overrides for run in runs if run.folder and run.folder.is_relative_to(path.parent)]
        sweep = SweepRecord.read(path.parent)
        runs += [Run(job, "missing") for job in (sweep.jobs if sweep else []) if job not in started]
    if not runs:
        raise MovosError(f"There is no run in or below {root}. Give the folder of a run or a sweep.")
    return runs


def _run(folder: Path, has_changed: Callable[[Input], bool]) -> Run:
    record = RunRecord.read(folder)
    # Scores with no record are those of `movos score --json`.
    overrides, status = (record.overrides, record.status) if record else ({}, "finished")
    figures = {"held_out": 100 * record.held_out} if record and record.held_out is not None else {}
    if status != "finished" or not (folder / SCORES).is_file():
        return Run(overrides, status, folder, figures if status == "finished" else {})
    report = read_json(folder / SCORES)
    figures |= {name: 100 * value for name, value in headline(report).items()}
    details = read_json(folder / DETAILS) if (folder / DETAILS).is_file() else {}
    if details.get("image_share") is not None:
        figures["image_share"] = 100 * details["image_share"]
    if "before" in details:
        figures["before"] = 100 * details["before"]["JF"]
    if details:
        figures["fps"] = details["fps"]
    setup = _setup_from_config(folder, report, record) | report.get("setup", {})
    frames = sum(len(each["frames"]["J"]) for each in report["sequences"].values())
    note = ""
    if record and record.starts:
        changed = [name for name, files in record.inputs.items() if has_changed(files)]
        if changed := changed + ["code"] * (record.code not in {None, code_hash()}):
            status, note = "stale", f"{' and '.join(changed)} changed since"
        elif record.code is None:
            note = "scored by movos 0.2.0"
        elif record.trained_by_earlier_code:
            note = "trained by earlier code"
    return Run(overrides, status, folder, figures, details, setup, frames, note)


def _setup_from_config(folder: Path, report: Report, record: RunRecord | None) -> dict[str, Any]:
    """What can be known of scores that have no `setup`. They did not record what `auto` chose, or a fall-back."""
    path = folder / CONFIG
    config = yaml.safe_load(path.read_bytes()) if path.is_file() and "setup" not in report else {}
    benchmark, tracker = (config.get(key) or {} for key in ("benchmark", "tracker"))
    by_object = benchmark.get("_target_", "").endswith("Davis2017") or benchmark.get("scoring") == "davis17"
    setup = {
        "sequences": len({name.rpartition("_")[0] if by_object else name for name in report["sequences"]}),
        "stride": config.get("stride", 1 if config else _UNKNOWN),
        "weights": WEIGHTS if "optimisation" in config else config.get("weights", _UNKNOWN),
        "weights_hash": record and record.weights,
    }
    if tracker.get("guide") == "mask":
        setup |= {"weights": tracker.get("repository", _UNKNOWN), "weights_hash": None}
    for key, certain in (("engine", "torch"), ("precision", "float32")):
        asked = config.get(key)
        setup[key] = asked if asked == certain else f"{_UNKNOWN} ({asked})" if asked else _UNKNOWN
    return setup
