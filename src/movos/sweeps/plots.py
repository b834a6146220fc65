"""Plots of a sweep's scores and curves. Labels come from users, and stay plain text."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from movos.sweeps.formats import TITLES
from movos.sweeps.records import read_curves
from movos.sweeps.rows import Row, Run, as_number

_CURVES = {"train/loss": ("training loss", 1), "val/JF": (TITLES["held_out"], 100)}


def plot_scores(rows: Sequence[Row], name: str = "JF") -> Figure | None:
    """The mean and spread of each row that has the figure, against each option that is a number, or else as a list."""
    rows = [row for row in rows if row.mean(name) is not None]
    if not rows:
        return None
    names = [name, "held_out"] if name == "JF" and any(row.mean("held_out") is not None for row in rows) else [name]
    numbers = {key: {as_number(row.options.get(key)) for row in rows} for key in rows[0].options if key != "seed"}
    keys = [key for key, values in numbers.items() if len(values) > 1 and None not in values]
    return _against_options(rows, names, keys) if keys else _as_list(rows, names)


def _against_options(rows: Sequence[Row], names: Sequence[str], keys: Sequence[str]) -> Figure:
    figure = Figure(figsize=(3.5 + 4.5 * len(keys), 4.5), layout="constrained")
    for axes, key in zip(figure.subplots(1, len(keys), squeeze=False, sharey=True)[0], keys, strict=True):
        series = defaultdict(list)
        for row in sorted(rows, key=lambda row: float(row.options[key])):
            series[" ".join(f"{each}={value}" for each, value in row.options.items() if each not in keys)].append(row)
        for colour, (label, members) in enumerate(sorted(series.items())):
            places = [float(row.options[key]) for row in members]
            # Where other numbers vary too, as in a search, neighbouring points are not on one curve.
            for name, style in zip(names, ("o-", "s--") if len(keys) == 1 else "os", strict=False):
                means, spreads = _means_and_spreads(members, name)
                title = f"{TITLES[name]} {label}".strip()
                fill = "none" if name != names[0] else "full"
                axes.errorbar(
                    places, means, spreads, fmt=style, color=f"C{colour}", fillstyle=fill, capsize=3, label=title
                )
        values = [float(row.options[key]) for row in rows]
        axes.set_xscale("log" if 0 < 10 * min(values) <= max(values) else "linear")
        axes.set_xlabel(key, parse_math=False)
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel(TITLES[names[0]])
    add_legend(figure, *figure.axes[0].get_legend_handles_labels())
    return figure


def _as_list(rows: Sequence[Row], names: Sequence[str]) -> Figure:
    figure = Figure(figsize=(9, 1.6 + 0.45 * len(rows)), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(rows))
    for name, marker in zip(names, "os", strict=False):
        means, spreads = _means_and_spreads(rows, name)
        axes.errorbar(means, places, xerr=spreads, fmt=marker, capsize=3, label=TITLES[name])
    if any(names[0] in row.paper for row in rows):
        papers = np.array([row.paper.get(names[0]) for row in rows], float)
        axes.plot(papers, places, "D", fillstyle="none", label="the paper")
    axes.set_yticks(places, [_described(row) for row in rows], parse_math=False)
    axes.set(xlabel=TITLES[names[0]], ylim=(len(rows) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    add_legend(figure, *axes.get_legend_handles_labels())
    return figure


def _means_and_spreads(rows: Sequence[Row], name: str) -> np.ndarray:
    return np.array([(row.mean(name), row.spread(name) or 0) for row in rows], float).T


def _described(row: Row) -> str:
    if not row.setup:
        return row.label
    setup = "{sequences} sequences, stride {stride}, {engine}, {precision}".format_map(row.setup)
    return f"{row.label}\n{setup}" + (f"; {row.note}" if row.note else "")


def plot_curves(rows: Sequence[Row]) -> Figure | None:
    """The loss and the held-out score by step. A row's seeds share a colour."""
    logs = [(number, read_curves(run.folder)) for number, row in enumerate(rows) for run in row.runs if run.folder]
    names = [name for name in _CURVES if any(name in logged for _, log in logs for logged in log.values())]
    if not names:
        return None
    figure, lines = Figure(figsize=(5.5 * len(names) + 1, 4 + 0.22 * len(rows)), layout="constrained"), {}
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        title, factor = _CURVES[name]
        for number, log in logs:
            if curve := {step: factor * logged[name] for step, logged in sorted(log.items()) if name in logged}:
                style = {"color": f"C{number}", "linestyle": ("-", "--", ":", "-.")[number // 10 % 4]}
                (lines[number],) = axes.plot(list(curve), list(curve.values()), marker=".", markersize=3, **style)
        axes.set(xlabel="step", ylabel=title)
        axes.grid(alpha=0.3)
    add_legend(figure, list(lines.values()), [rows[number].label for number in lines])
    return figure


def plot_confidence(run: Run, most: int = 30) -> Figure:
    """TMO's Figure 4, for the first `most` sequences. Above zero, the image is surer than the flow."""
    selections = run.details["selection"]
    figure, all_axes = panels(list(selections)[:most], "frame", "confidence: image minus flow")
    for name, axes in all_axes.items():
        frames, lead = selections[name]["frame"], np.subtract(selections[name]["image"], selections[name]["flow"])
        width = np.diff(frames).min(initial=8)
        bars = (
            axes.bar(frames, lead.clip(min=0), width, color="C1"),
            axes.bar(frames, lead.clip(max=0), width, color="C0"),
        )
        axes.axhline(0, color="grey", linewidth=0.5)
    add_legend(figure, bars, ["the image is surer", "flow is surer"])
    return figure


def panels(titles: Sequence[str], x_label: str, y_label: str) -> tuple[Figure, dict[str, Axes]]:
    """A grid of small plots, by their titles."""
    columns = min(len(titles), 5)
    lines = -(-len(titles) // columns)
    figure = Figure(figsize=(max(2.6 * columns, 5), 1.8 * lines + 1.4), layout="constrained")
    all_axes = {title: figure.add_subplot(lines, columns, place) for place, title in enumerate(titles, start=1)}
    for title, axes in all_axes.items():
        axes.set_title(title, parse_math=False, fontsize=10)
    figure.supxlabel(x_label)
    figure.supylabel(y_label)
    return figure, all_axes


def add_legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    columns = 2 if max(map(len, labels)) < 40 else 1
    for text in figure.legend(handles, labels, loc="outside upper center", ncols=columns).get_texts():
        text.set_parse_math(False)
