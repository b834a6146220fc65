"""From run folders to the rows of a table: one for each set of overrides, over its seeds."""

import os
import tomllib
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import yaml

from movos.errors import MovosError
from movos.files import natural_key, read_json
from movos.metrics.report import headline
from movos.sweeps.records import DETAILS, RUN, SCORES, SWEEP, RunRecord, SweepRecord, by_key


@dataclass(frozen=True)
class Run:
    """`figures` are in percent, but for `fps`. A job that was planned and never started has no `folder`."""

    overrides: dict[str, str]
    status: str
    folder: Path | None = None
    figures: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Row:
    """`label` holds the overrides in which rows differ. `paper` holds the paper's figures, where it gives any."""

    label: str
    runs: list[Run]
    paper: dict[str, float] = field(default_factory=dict)

    @property
    def status(self) -> str:
        """Such as `2 finished, 1 failed`."""
        counts = Counter(run.status for run in self.runs)
        return ", ".join(f"{count} {status}" for status, count in counts.items()) or "not run"

    def mean(self, figure: str) -> float | None:
        return fmean(values) if (values := self._values(figure)) else None

    def spread(self, figure: str) -> float | None:
        """The sample standard deviation over seeds, if there are several."""
        return stdev(values) if len(values := self._values(figure)) > 1 else None

    def _values(self, figure: str) -> list[float]:
        return [run.figures[figure] for run in self.runs if figure in run.figures]


def read_sweep(*folders: str | os.PathLike[str]) -> list[Row]:
    """The rows that `movos table` prints, for the runs in and below the folders."""
    runs = [run for folder in folders for run in _runs(Path(folder).expanduser())]
    published = tomllib.loads(Path(__file__).with_name("published.toml").read_text("utf-8"))
    tables = dict.fromkeys(run.overrides.get("table", "") for run in runs)
    papers = [row for table in tables for row in published.get(table, [])]
    unmatched = [paper for paper in papers if not any(_is_about(paper, run.overrides) for run in runs)]
    keys = dict.fromkeys(key for run in runs for key in run.overrides if key != "seed")
    varied = [key for key in keys if len({run.overrides.get(key) for run in runs}) > 1]
    varied += [key for key in keys if key not in varied and any(_differs(paper, key, runs) for paper in unmatched)]
    groups = defaultdict(list)
    for run in runs:
        groups[_label(run.overrides, varied)].append(run)
    rows = []
    for label, members in groups.items():
        paper = next((_figures(each) for each in papers if _is_about(each, members[0].overrides)), {})
        if len({run.overrides.get("seed", "0") for run in members}) == len(members):
            rows.append(Row(label or ("defaults" if varied else "all"), members, paper))
        else:  # The same run twice is no spread over seeds.
            rows += [Row(f"{label} in {run.folder}".strip(), [run], paper) for run in members]
    return rows + [Row(_label(paper["where"], varied), [], _figures(paper)) for paper in unmatched]


def _label(overrides: dict[str, str], keys: list[str]) -> str:
    return " ".join(f"{key}={overrides[key]}" for key in keys if key in overrides)


def _is_about(paper: dict[str, Any], overrides: dict[str, str]) -> bool:
    return paper["where"].items() <= overrides.items()


def _differs(paper: dict[str, Any], key: str, runs: list[Run]) -> bool:
    return key in paper["where"] and paper["where"][key] != runs[0].overrides.get(key)


def _figures(paper: dict[str, Any]) -> dict[str, float]:
    return {name: value for name, value in paper.items() if name != "where"}


def _runs(root: Path) -> list[Run]:
    folders = {path.parent for name in (RUN, SCORES) for path in root.rglob(name)}
    runs = [_run(folder) for folder in sorted(folders, key=lambda folder: (folder.parent, natural_key(folder)))]
    for path in sorted(root.rglob(SWEEP)):
        started = [run.overrides for run in runs if run.folder and run.folder.is_relative_to(path.parent)]
        sweep = SweepRecord.read(path.parent)
        runs += [Run(job, "missing") for job in (sweep.jobs if sweep else []) if job not in started]
    if not runs:
        raise MovosError(f"There is no run in or below {root}. Give the folder of a run or a sweep.")
    return runs


def _run(folder: Path) -> Run:
    if record := RunRecord.read(folder):
        overrides, status = record.overrides, record.status
    else:  # Scores of movos 0.1, or of `movos score --json`.
        path = folder / ".hydra/overrides.yaml"
        overrides, status = by_key(yaml.safe_load(path.read_bytes())) if path.is_file() else {}, "finished"
    if status != "finished" or not (folder / SCORES).is_file():
        return Run(overrides, status, folder)
    figures = {name: 100 * value for name, value in headline(read_json(folder / SCORES)).items()}
    details = read_json(folder / DETAILS) if (folder / DETAILS).is_file() else {}
    if details.get("image_share") is not None:
        figures["image_share"] = 100 * details["image_share"]
    if details:
        figures["fps"] = details["fps"]
    return Run(overrides, status, folder, figures, details)
