"""Rows as Markdown, CSV, LaTeX and plots. Labels come from users, and stay plain text in each."""

import csv
import io
import re
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from movos.metrics.report import markdown_table
from movos.sweeps.rows import SETUP, Row, Run

TITLES = {
    "JF": "J&F",
    **{f"{key}_{name}": f"{key} {name}" for key in "JF" for name in ("mean", "recall", "decay")},
    "image_share": "image chosen %",
    "fps": "fps",
}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


def to_markdown(rows: Sequence[Row], figures: Sequence[str]) -> str:
    return markdown_table(_cells(rows, figures))


def to_latex(rows: Sequence[Row], figures: Sequence[str]) -> str:
    """It needs the booktabs package."""
    cells = _cells(rows, figures)
    head, *body = (" & ".join(cell.translate(str.maketrans(_LATEX)) for cell in line) + r" \\" for line in cells)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}"
    return "\n".join([begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def to_csv(rows: Sequence[Row], figures: Sequence[str]) -> str:
    """Unrounded, with a column for each number."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    titles = [name + end for name in figures for end in ("", "_spread", "_paper")]
    writer.writerow(["run", "status", *titles, *SETUP, "note"])
    for row in rows:
        numbers = [each for name in figures for each in (row.mean(name), row.spread(name), row.paper.get(name))]
        setup = [_as_text(row.setup.get(key, "")) for key in SETUP]
        writer.writerow([_as_text(row.label), row.status, *numbers, *setup, row.note])
    return text.getvalue()


def _as_text(value: object) -> str:
    """A spreadsheet would take such a start for a formula."""
    return re.sub(r"^(?=[=+@-])", "'", str(value))


def figures_of(rows: Sequence[Row]) -> list[str]:
    return [name for name in TITLES if any(row.mean(name) is not None or name in row.paper for row in rows)]


def _cells(rows: Sequence[Row], figures: Sequence[str]) -> list[list[str]]:
    columns = [["run", *(row.label for row in rows)]]
    for name in figures:
        columns.append([TITLES[name], *(_number(row.mean(name), row.spread(name)) for row in rows)])
        if any(name in row.paper for row in rows):
            columns.append([f"paper's {TITLES[name]}", *(str(row.paper.get(name, "")) for row in rows)])
    columns.append(["runs", *(row.status for row in rows)])
    columns += [[key, *(str(row.setup.get(key, "")) for row in rows)] for key in SETUP]
    if any(row.note for row in rows):
        columns.append(["note", *(row.note for row in rows)])
    return [list(line) for line in zip(*columns, strict=True)]


def _number(mean: float | None, spread: float | None) -> str:
    return "" if mean is None else f"{mean:.1f}" + ("" if spread is None else f" ± {spread:.1f}")


def plot_rows(rows: Sequence[Row], figure_name: str = "JF") -> Figure:
    """Each row's mean and spread, with the paper's figure."""
    figure = Figure(figsize=(9, 1.4 + 0.45 * len(rows)), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(rows))
    means, spreads, papers = np.array(
        [(row.mean(figure_name), row.spread(figure_name) or 0, row.paper.get(figure_name)) for row in rows], float
    ).T
    axes.errorbar(means, places, xerr=spreads, fmt="o", capsize=3, label="ours")
    if not np.isnan(papers).all():
        axes.plot(papers, places, "D", fillstyle="none", label="the paper")
        figure.legend(loc="outside upper right", ncols=2)
    labels = [_label(row, figure_name) for row in rows]
    axes.set_yticks(places, labels, parse_math=False)
    axes.set(xlabel=TITLES[figure_name], ylim=(len(rows) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    return figure


def _label(row: Row, figure_name: str) -> str:
    if row.mean(figure_name) is None:
        return f"{row.label} ({row.status})"
    setup = "{sequences} sequences, stride {stride}, {engine}, {precision}".format_map(row.setup)
    return f"{row.label}\n{setup}" + (f"; {row.note}" if row.note else "")


def plot_confidence(run: Run, most: int = 30) -> Figure:
    """TMO's Figure 4, for the first `most` sequences. Above zero, the image is surer than the flow."""
    sequences = list(run.details["selection"].items())[:most]
    columns = min(len(sequences), 5)
    lines = -(-len(sequences) // columns)
    figure = Figure(figsize=(max(2.6 * columns, 5), 1.8 * lines + 1), layout="constrained")
    for place, (name, record) in enumerate(sequences, start=1):
        axes, difference = figure.add_subplot(lines, columns, place), np.subtract(record["image"], record["flow"])
        bar_width = np.diff(record["frame"]).min(initial=8)
        axes.bar(record["frame"], difference, bar_width, color=np.where(difference > 0, "C1", "C0"))
        axes.axhline(0, color="grey", linewidth=0.5)
        axes.set_title(name, parse_math=False, fontsize=10)
    figure.supxlabel("frame")
    figure.supylabel("confidence: image minus flow")
    return figure
