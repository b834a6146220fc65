"""Plots of a sweep."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from movos.sweeps.formats import TITLES
from movos.sweeps.rows import Row, Run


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
        axes.bar(
            record["frame"],
            difference,
            np.diff(record["frame"]).min(initial=8),
            color=np.where(difference > 0, "C1", "C0"),
        )
        axes.axhline(0, color="grey", linewidth=0.5)
        axes.set_title(name, parse_math=False, fontsize=10)
    figure.supxlabel("frame")
    figure.supylabel("confidence: image minus flow")
    return figure
