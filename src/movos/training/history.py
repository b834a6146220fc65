"""A run's curves as CSV. Lightning's own logger deletes them when a run goes on in the same folder."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities import rank_zero_only

from movos.files import write_text
from movos.sweeps.records import METRICS


class History(Logger):
    """One row a step. Rows from `first_step` on are dropped, as the run is about to do those steps again."""

    def __init__(self, folder: Path, first_step: int) -> None:
        super().__init__()
        self.path = folder / METRICS
        # What follows the last line break is empty, or a row that a full disk cut short.
        lines = self.path.read_text("utf-8").split("\n")[:-1] if self.path.is_file() else []
        rows = ({name: float(value) for name, value in row.items() if value} for row in csv.DictReader(lines))
        self.rows = {step: row for row in rows if (step := int(row.pop("step"))) < first_step}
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
