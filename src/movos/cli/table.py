"""`movos table`."""

import argparse
from pathlib import Path

from movos.cli.main import plain_failures
from movos.errors import MovosError
from movos.files import file_hash, read_json, replacing, write_json, write_text

_NAMES = ("table.md", "table.csv", "table.tex", "scores.png", "curves.png", "confidence.png")
# The hash of each file that the last `movos table` wrote into the folder.
_WRITTEN = ".movos-table.json"


def main() -> None:
    parser = argparse.ArgumentParser("movos table", description="Gather runs into tables and plots, over their seeds.")
    parser.add_argument("folders", type=Path, nargs="+", metavar="SWEEP", help="the folder of a sweep or of a run")
    parser.add_argument("-o", "--output", type=Path, help="where the files go (default for one sweep: SWEEP/table)")
    parser.add_argument("--figures", help="the columns, such as JF,J_mean,image_share,fps (default: all)")
    parser.add_argument("--overwrite", action="store_true", help="replace files that `movos table` did not write")
    options = parser.parse_args()

    from movos.sweeps import formats, plots
    from movos.sweeps.rows import read_sweep

    with plain_failures():
        rows = read_sweep(*options.folders)
        figures = options.figures.split(",") if options.figures else formats.figures_of(rows)
        if unknown := set(figures) - set(formats.TITLES):
            raise MovosError(f"There is no figure {min(unknown)}. Choose from {', '.join(formats.TITLES)}.")
        print(formats.to_markdown(rows, figures), end="")
        if not options.output and len(options.folders) > 1:
            return
        folder = options.output or options.folders[0] / "table"
        forms = {"table.md": formats.to_markdown, "table.csv": formats.to_csv, "table.tex": formats.to_latex}
        plotted = {
            "scores.png": plots.plot_scores(rows, next(iter(figures), "JF")),
            "curves.png": plots.plot_curves(rows),
        }
        drawn = {name: figure for name, figure in plotted.items() if figure}
        if selecting := next((run for row in rows for run in row.runs if run.details.get("selection")), None):
            drawn["confidence.png"] = plots.plot_confidence(selecting)
        names, own = [*forms, *drawn], _own_files(folder, is_default=not options.output)
        taken = [name for name in names if (folder / name).exists() and name not in own]
        if taken and not options.overwrite:
            raise MovosError(
                f"{folder / taken[0]} is not as `movos table` wrote it. Choose another folder with -o, or replace it "
                "with --overwrite."
            )
        for name in own.difference(names):
            (folder / name).unlink()  # It would pass for a plot of these rows.
        for name, form in forms.items():
            write_text(folder / name, form(rows, figures))
        for name, figure in drawn.items():
            with replacing(folder / name) as scratch:
                figure.savefig(scratch, dpi=110)
        write_json(folder / _WRITTEN, {name: file_hash(folder / name) for name in names})


def _own_files(folder: Path, is_default: bool) -> set[str]:
    present = {name for name in _NAMES if (folder / name).is_file()}
    if (folder / _WRITTEN).is_file():
        written = read_json(folder / _WRITTEN)
        return {name for name in present if written.get(name) == file_hash(folder / name)}
    # movos 0.2.0 kept no list, but its CSV shows by its heading.
    is_ours = is_default and "table.csv" in present and (folder / "table.csv").read_bytes().startswith(b"run,status")
    return present if is_ours else set()
