"""`movos table`."""

import argparse
import json
from pathlib import Path

from omegaconf import OmegaConf

from movos.commands.failures import plain_failures
from movos.errors import MovosError
from movos.files import natural_key
from movos.metrics.table import print_scores


def print_runs(folders: list[Path]) -> None:
    """One row for each run, named by the overrides in which the runs differ."""
    runs = []
    for folder in folders:
        found = [path.parent for path in folder.rglob("scores.json")]
        if not found:
            raise MovosError(f"There is no scores.json in or below {folder}. Give the folder of a run or a sweep.")
        runs += sorted(found, key=lambda run: (run.parent, natural_key(run)))
    overrides = [_overrides(run) for run in runs]
    labels = [" ".join(item for item in own if not all(item in other for other in overrides)) for own in overrides]
    rows = {
        label if label and labels.count(label) == 1 else str(run): json.loads((run / "scores.json").read_bytes())
        for label, run in zip(labels, runs, strict=True)
    }
    print_scores(rows, "run")


def _overrides(run: Path) -> list[str]:
    path = run / ".hydra/overrides.yaml"
    return [str(item) for item in OmegaConf.load(path)] if path.is_file() else []


def main() -> None:
    parser = argparse.ArgumentParser("movos table", description="Print the scores of runs as one Markdown table.")
    parser.add_argument("folders", type=Path, nargs="+", help="folders of runs or of sweeps")
    with plain_failures():
        print_runs(parser.parse_args().folders)


if __name__ == "__main__":
    main()
