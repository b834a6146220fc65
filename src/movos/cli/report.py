"""`movos report`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from movos.cli.main import plain_failures
from movos.errors import MovosError
from movos.files import read_json, write_text
from movos.parts import build

if TYPE_CHECKING:
    from movos.sweeps.diagnosis import Diagnosis, ScoredRun


def main() -> None:
    description = "Show where a run fails, or how two runs differ: J by frame, and masks against the truth."
    parser = argparse.ArgumentParser("movos report", description=description)
    parser.add_argument("run", type=Path, help="the folder of a run that has scores")
    parser.add_argument("other", type=Path, nargs="?", help="a second run, on the same benchmark")
    parser.add_argument("-o", "--output", type=Path, help="an HTML file (default: RUN/report.html or comparison.html)")
    parser.add_argument("--root", type=Path, help="where the benchmark lies, if not where the runs found it")
    parser.add_argument("--wandb", action="store_true", help="also log it, offline or online as the first run did")
    parser.add_argument("--overwrite", action="store_true", help="replace a file that is no report")
    options = parser.parse_args()

    from movos.sweeps.diagnosis import Diagnosis
    from movos.sweeps.page import START, to_html

    with plain_failures():
        folders = [folder for folder in (options.run, options.other) if folder]
        output = options.output or options.run / ("comparison.html" if options.other else "report.html")
        if output.suffix.lower() != ".html":
            raise MovosError(f"A report is one HTML file, so it cannot go to {output}. Give a name that ends in .html.")
        if output.exists() and START.splitlines()[-1].encode() not in output.read_bytes() and not options.overwrite:
            raise MovosError(f"{output} is no report of movos. Choose another file with -o, or add --overwrite.")
        diagnosis = Diagnosis(*(_scored_run(folder, options.root) for folder in folders))
        write_text(output, to_html(diagnosis))
        print(f"Wrote {output}")
        if options.wandb:
            _log(diagnosis, options.run, output.parent)


def _scored_run(folder: Path, root: Path | None) -> "ScoredRun":
    from movos.sweeps.diagnosis import ScoredRun
    from movos.sweeps.records import MASKS, SCORES, RunRecord

    record = RunRecord.read(folder)
    if not (record and record.status == "finished" and (folder / SCORES).is_file()):
        raise MovosError(f"{folder} holds no finished run with scores. Give a run's folder, such as a job of a sweep.")
    benchmark = _config(folder)["benchmark"]
    videos = benchmark.get("videos", benchmark)
    for key in filter(videos.get, ("data", "root", "cache")):
        videos[key] = Path(record.directory) / Path(videos[key]).expanduser()  # From where the run was started.
    if root:
        videos["root"] = root
    try:
        clips = build(benchmark).load()
    except MovosError as error:
        raise MovosError(f"Cannot open the benchmark of {folder}. Say where it is with --root. {error}") from None
    return ScoredRun(str(folder), read_json(folder / SCORES), folder / MASKS, clips)


def _config(folder: Path) -> dict[str, Any]:
    from omegaconf import OmegaConf

    from movos.cli.migration import stored_config

    config: Any = OmegaConf.to_container(stored_config(folder), resolve=True)
    return config


def _log(diagnosis: "Diagnosis", run: Path, folder: Path) -> None:
    from movos.sweeps.records import RunRecord
    from movos.training.loggers import Dashboard

    dashboard = build(_config(run).get("logger"))
    record = RunRecord.read(run)
    dashboard = dashboard if isinstance(dashboard, Dashboard) else Dashboard()
    dashboard.publish(diagnosis, folder, record.group if record else None)
