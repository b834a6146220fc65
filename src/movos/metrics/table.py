"""Scores as a table for people, in percent."""

from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from movos.metrics.report import MEASURES, STATISTICS, Report


def print_scores(rows: Mapping[str, Report], heading: str) -> None:
    table = Table(heading, box=box.MARKDOWN)
    for title in ["J&F", *(f"{key} {name}" for key in MEASURES for name in STATISTICS)]:
        table.add_column(title, justify="right")
    for label, scores in rows.items():
        values = [scores["JF"], *(scores[key][name] for key in MEASURES for name in STATISTICS)]
        table.add_row(Text(label), *(f"{100 * value:.1f}" for value in values))
    # A row stays one line however long its name, so the table can be pasted as Markdown.
    Console(width=1000).print(table)


def print_report(report: Report) -> None:
    """Each class, or else each sequence, and then the mean over sequences."""
    heading, parts = ("class", report["classes"]) if "classes" in report else ("sequence", report["sequences"])
    print_scores({**parts, f"mean of {len(report['sequences'])}": report}, heading)
