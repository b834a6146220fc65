"""What a run shows in wandb, and in CSV beside it."""

import csv
import io
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pytorch_lightning.loggers import Logger, WandbLogger
from pytorch_lightning.utilities import rank_zero_only

from movos.files import write_text
from movos.metrics.report import headline
from movos.sweeps.diagnosis import LEGEND, Diagnosis
from movos.sweeps.records import METRICS, RunRecord, read_curves
from movos.training.evaluation import Outcome

_MOST_IMAGES = 50


@dataclass(frozen=True)
class Dashboard:
    """`name` is by default the run's overrides, and `group` its sweep. While `offline`, nothing leaves the machine."""

    wandb: bool = True
    offline: bool = True
    project: str = "movos"
    entity: str | None = None
    name: str | None = None
    group: str | None = None

    @contextmanager
    def loggers(
        self, folder: Path, record: RunRecord, config: Mapping[str, Any], first_step: int
    ) -> Iterator[list[Logger]]:
        history = History(folder, first_step)
        if not self.wandb:
            yield [history]
            return
        # An offline run cannot be resumed, so it is written anew under the same id, with the history so far.
        superseded = list((folder / "wandb").glob(f"offline-run-*-{record.wandb_id}"))
        for each in superseded:
            shutil.rmtree(each)
        options = {
            "name": self.name or " ".join(f"{key}={value}" for key, value in record.overrides.items())[-128:] or None,
            "job_type": record.command,
            "id": record.wandb_id,
            "resume": None if self.offline else "allow",
            "config": {**config, "environment": record.starts[-1]},
        }
        with self._run(folder, record.group, **options) as run:
            run.define_metric("*", step_metric="trainer/global_step")
            logger = WandbLogger(experiment=run)
            for step, row in history.rows.items() if superseded or self.offline else ():
                logger.log_metrics(row, step)
            yield [history, logger]

    def publish(self, diagnosis: Diagnosis, folder: Path, group: str | None) -> None:
        """As a wandb run of its own."""
        name = " and ".join(each.label for each in diagnosis.runs)[-128:]
        with self._run(folder, group, name=name, job_type="report") as run:
            import wandb

            head, *body = diagnosis.table()
            _log(
                run,
                {"report/sequences": wandb.Table(list(map(str, head)), body), **_diagnosis_panels(diagnosis, "report")},
            )

    @contextmanager
    def _run(self, folder: Path, group: str | None, **options: Any) -> Iterator[Any]:
        # Even an offline wandb would report its own errors and usage.
        os.environ["WANDB_ERROR_REPORTING"] = "false"
        # By default these lie in the home folder, which on a cluster is small, and does not move with the run.
        for name in ("DATA", "CACHE", "ARTIFACT"):
            os.environ[f"WANDB_{name}_DIR"] = str(folder.absolute() / "wandb" / name.lower())
        import wandb

        run = wandb.init(
            project=self.project,
            entity=self.entity,
            group=self.group or group,
            mode="offline" if self.offline else None,
            dir=folder,
            settings=wandb.Settings(silent=self.offline, console="off"),
            **options,
        )
        # Not `with run`, which prints a traceback for each error, even one that is told in a line.
        exit_code = 1
        try:
            yield run
            exit_code = 0
        finally:
            run.finish(exit_code)


def show_outcome(logger: WandbLogger, outcome: Outcome, diagnosis: Diagnosis) -> None:
    import wandb

    sequences, records = outcome.report["sequences"], list(outcome.records.items())[:_MOST_IMAGES]
    run, setup = logger.experiment, outcome.report["setup"]
    scores = [[name, *headline(each).values(), *setup.values()] for name, each in sequences.items()]
    overlays = [wandb.Image(each.overlay, caption=name) for name, each in records if each.overlay is not None]
    panels: dict[str, Any] = {"test/sequences": wandb.Table(["sequence", *headline(outcome.report), *setup], scores)}
    panels |= {"test/overlays": overlays, **_diagnosis_panels(diagnosis, "test")}
    if selections := {name: each.selection for name, each in records if each.selection}:
        frames = [each["frame"] for each in selections.values()]
        leads = [np.subtract(each["image"], each["flow"]).tolist() for each in selections.values()]
        title = "Confidence: image minus flow"
        panels["test/confidence"] = wandb.plot.line_series(frames, leads, list(selections), title, "frame")
    run.summary.update({f"setup/{name}": value for name, value in setup.items()})
    _log(run, panels)


def _diagnosis_panels(diagnosis: Diagnosis, section: str) -> dict[str, Any]:
    import wandb

    panels: dict[str, Any] = {f"{section}/J_by_frame": wandb.Image(diagnosis.curves())}
    for title, pictures in diagnosis.galleries().items():
        images = [wandb.Image(image, caption=f"{caption}. {LEGEND}", file_type="jpg") for image, caption in pictures]
        panels[f"{section}/{title.lower().replace(' ', '_')}"] = images
    return panels


def _log(run: Any, panels: dict[str, Any]) -> None:
    import wandb

    # A table that is no file of the run yet becomes an artifact, which `wandb sync` seeks by its absolute path.
    for key, panel in panels.items() if run.offline else ():
        if isinstance(panel, wandb.Table):
            panel.bind_to_run(run, key, run.step)
        elif isinstance(panel, wandb.plot.CustomChart):
            panel.table.bind_to_run(run, f"{key}_table", run.step)
    run.log(panels)


class History(Logger):
    """One row a step. Rows from `first_step` on are dropped, as the run is about to do those steps again."""

    def __init__(self, folder: Path, first_step: int) -> None:
        super().__init__()
        self.path = folder / METRICS
        self.rows = {step: row for step, row in read_curves(folder).items() if step < first_step}
        self.columns: list[str] = []

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return "log"

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The run's folder has its config."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        step, values = step or 0, {name: value for name, value in metrics.items() if name != "epoch"}
        is_plain_addition = self.columns and step not in self.rows and values.keys() <= set(self.columns)
        self.rows.setdefault(step, {}).update(values)
        if is_plain_addition:
            with self.path.open("a", encoding="utf-8") as file:
                file.write(self._lines([step]))
        else:
            self.columns = ["step", *sorted({name for row in self.rows.values() for name in row})]
            write_text(self.path, ",".join(self.columns) + "\n" + self._lines(self.rows))

    def _lines(self, steps: Iterable[int]) -> str:
        writer = csv.DictWriter(text := io.StringIO(), self.columns, lineterminator="\n")
        writer.writerows({"step": step, **self.rows[step]} for step in steps)
        return text.getvalue()
