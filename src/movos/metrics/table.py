"""Scores as a Markdown table for people, in percent."""

import re
from collections.abc import Sequence

from movos.errors import printable
from movos.metrics.report import Report, headline


def markdown_table(lines: Sequence[Sequence[str]]) -> str:
    """The first line is the heading. The first column is set left, and the others right."""
    # Underscores inside a word, as in most names here, are no markup.
    markup = re.compile(r"([\\|*`<\[~$]|&(?=\w+;)|(?<![^\W_])_|_(?![^\W_]))")
    head, *body = cells = [[markup.sub(r"\\\1", printable(cell)) for cell in line] for line in lines]
    first, *others = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in others)]
    padded = ([line[0].ljust(first), *map(str.rjust, line[1:], others)] for line in (head, rule, *body))
    return "".join(f"| {' | '.join(line)} |\n" for line in padded)


def print_report(report: Report) -> None:
    """Each class, or else each sequence, then the mean over sequences, and then what was scored."""
    heading, parts = ("class", report["classes"]) if "classes" in report else ("sequence", report["sequences"])
    rows = [*parts.items(), (f"mean of {len(report['sequences'])}", report)]
    titles = [name.replace("JF", "J&F").replace("_", " ") for name in headline(report)]
    body = [[name, *(f"{100 * value:.1f}" for value in headline(scores).values())] for name, scores in rows]
    print(markdown_table([[heading, *titles], *body]), end="")
    if setup := report.get("setup"):
        # After a blank line, or Markdown would take it for a row.
        print("\n" + printable(", ".join(f"{key.replace('_', ' ')}: {value}" for key, value in setup.items())))
