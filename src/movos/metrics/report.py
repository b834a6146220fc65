"""Mean, recall and decay, the report that `scores.json` holds, and its Markdown table."""

import re
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from movos.errors import printable
from movos.metrics.measures import jump_rate

MEASURES = ("J", "F")
STATISTICS = ("mean", "recall", "decay")
Report = dict[str, Any]


def summarise(values: Sequence[float]) -> dict[str, float]:
    """The statistics of one sequence's per-frame J or F."""
    # Five edges spread over the frames and rounded half up. A bin includes both its ends.
    edges = [(quarter * (len(values) - 1) + 2) // 4 for quarter in range(5)]
    return {
        "mean": fmean(values),
        "recall": fmean(value > 0.5 for value in values),
        "decay": fmean(values[: edges[1] + 1]) - fmean(values[edges[3] :]),
    }


def build_report(frames: Mapping[str, Sequence[Sequence[Any]]]) -> Report:
    """Averages within each sequence, then over sequences. `frames` holds each sequence's (J, F) in order.

    They may be followed by the frame's predicted area, which gives `jumps`, and by its name. Sequences named
    `CLASS/VIDEO` are also averaged by class.
    """
    sequences: dict[str, Report] = {}
    for name, rows in frames.items():
        per_frame = dict(zip((*MEASURES, "area", "name"), map(list, zip(*rows, strict=True)), strict=False))
        own: Report = {key: summarise(per_frame[key]) for key in MEASURES}
        if "area" in per_frame:
            own["jumps"] = jump_rate(per_frame.pop("area"))
        sequences[name] = {**_average([own]), "frames": per_frame}
    classes: dict[str, list[Report]] = {}
    for name, scores in sequences.items():
        if "/" in name:
            classes.setdefault(name.split("/")[0], []).append(scores)
    by_class = {"classes": {name: _average(members) for name, members in classes.items()}} if classes else {}
    return {**_average(list(sequences.values())), **by_class, "sequences": sequences}


def _average(members: Sequence[Report]) -> Report:
    means = {key: {name: fmean(member[key][name] for member in members) for name in STATISTICS} for key in MEASURES}
    steadiness = {"jumps": fmean(member["jumps"] for member in members)} if "jumps" in members[0] else {}
    return {"JF": fmean(means[key]["mean"] for key in MEASURES), **means, **steadiness}


def headline(report: Report) -> dict[str, float]:
    """The seven figures, as `JF`, `J_mean` and so on."""
    return {"JF": report["JF"], **{f"{key}_{name}": report[key][name] for key in MEASURES for name in STATISTICS}}


def markdown_table(lines: Sequence[Sequence[str]], labels: int = 1) -> str:
    """The first line is the heading. The first `labels` columns are set left, and the others right."""
    # Underscores inside a word, as in most names here, are no markup.
    markup = re.compile(r"([\\|*`<\[~$]|&(?=\w+;)|(?<![^\W_])_|_(?![^\W_]))")
    head, *body = cells = [[markup.sub(r"\\\1", printable(cell)) for cell in line] for line in lines]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    left, right = widths[:labels], widths[labels:]
    rule = [*("-" * width for width in left), *("-" * (width - 1) + ":" for width in right)]
    padded = ([*map(str.ljust, line, left), *map(str.rjust, line[labels:], right)] for line in (head, rule, *body))
    return "".join(f"| {' | '.join(line)} |\n" for line in padded)


def print_report(report: Report) -> None:
    """Each class, or else each sequence, then the mean over sequences, and then what was scored."""
    heading, parts = ("class", report["classes"]) if "classes" in report else ("sequence", report["sequences"])
    rows = [*parts.items(), (f"mean of {len(report['sequences'])}", report)]
    figures = [(name, [*headline(scores).values(), scores["jumps"]]) for name, scores in rows]
    titles = [name.replace("JF", "J&F").replace("_", " ") for name in [*headline(report), "jumps"]]
    body = [[name, *(f"{100 * value:.1f}" for value in own)] for name, own in figures]
    print(markdown_table([[heading, *titles], *body]), end="")
    if setup := report.get("setup"):
        # After a blank line, or Markdown would take it for a row.
        print("\n" + printable(", ".join(f"{key.replace('_', ' ')}: {value}" for key, value in setup.items())))
