"""Rows as Markdown, CSV and LaTeX. Labels come from users, and stay plain text in each."""

import csv
import io
import re
from collections.abc import Sequence

from movos.metrics.report import markdown_table
from movos.sweeps.rows import SETUP, Row, as_number

TITLES = {
    "JF": "J&F",
    "held_out": "held-out J&F",
    "before": "J&F before",
    **{f"{key}_{name}": f"{key} {name}" for key in "JF" for name in ("mean", "recall", "decay")},
    "image_share": "image chosen %",
    "fps": "fps",
}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


def to_markdown(rows: Sequence[Row], figures: Sequence[str]) -> str:
    return markdown_table(_cells(rows, figures), len(_option_columns(rows)) or 1)


def to_latex(rows: Sequence[Row], figures: Sequence[str]) -> str:
    """It needs the booktabs package."""
    cells = _cells(rows, figures)
    head, *body = (" & ".join(cell.translate(str.maketrans(_LATEX)) for cell in line) + r" \\" for line in cells)
    options = len(_option_columns(rows)) or 1
    begin = rf"\begin{{tabular}}{{{'l' * options}{'r' * (len(cells[0]) - options)}}}"
    return "\n".join([begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def to_csv(rows: Sequence[Row], figures: Sequence[str]) -> str:
    """Unrounded, with a column for each number."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    titles = [name + end for name in figures for end in ("", "_spread", "_paper")]
    columns = _option_columns(rows)
    writer.writerow(["run", "status", *titles, *SETUP, "note", "best_on", *map(_as_text, columns.values())])
    for row in rows:
        numbers = [each for name in figures for each in (row.mean(name), row.spread(name), row.paper.get(name))]
        setup = [_as_text(row.setup.get(key, "")) for key in SETUP]
        options = [_as_text(row.options.get(key, "")) for key in columns]
        writer.writerow([_as_text(row.label), row.status, *numbers, *setup, row.note, row.best_on, *options])
    return text.getvalue()


def _as_text(value: object) -> str:
    """A spreadsheet would take such a start for a formula."""
    return str(value) if as_number(str(value)) is not None else re.sub(r"^(?=[=+@-])", "'", str(value))


def _option_columns(rows: Sequence[Row]) -> dict[str, str]:
    """The title of each option in which rows differ. Some have a second column, for what really ran."""
    keys = dict.fromkeys(key for row in rows for key in row.options)
    return {key: f"{key} (asked)" if key in SETUP else key for key in keys}


def figures_of(rows: Sequence[Row]) -> list[str]:
    return [name for name in TITLES if any(row.mean(name) is not None or name in row.paper for row in rows)]


def _cells(rows: Sequence[Row], figures: Sequence[str]) -> list[list[str]]:
    columns = [[title, *(row.options.get(key, "") for row in rows)] for key, title in _option_columns(rows).items()]
    columns = columns or [["run", *(row.label for row in rows)]]
    for name in figures:
        columns.append([TITLES[name], *(_number(row.mean(name), row.spread(name)) for row in rows)])
        if any(name in row.paper for row in rows):
            columns.append([f"paper's {TITLES[name]}", *(str(row.paper.get(name, "")) for row in rows)])
    if any(row.best_on for row in rows):
        columns.append(["best on", *(TITLES.get(row.best_on or "", "") for row in rows)])
    columns.append(["runs", *(row.status for row in rows)])
    columns += [[key, *(str(row.setup.get(key, "")) for row in rows)] for key in SETUP]
    if any(row.note for row in rows):
        columns.append(["note", *(row.note for row in rows)])
    return [list(line) for line in zip(*columns, strict=True)]


def _number(mean: float | None, spread: float | None) -> str:
    return "" if mean is None else f"{mean:.1f}" + ("" if spread is None else f" ± {spread:.1f}")
