import csv
import shutil
from itertools import product

import pytest
from support import FIXTURES

from movos import MovosError, read_sweep
from movos.files import write_json, write_text
from movos.metrics.report import build_report
from movos.sweeps.plots import plot_curves, plot_scores
from movos.sweeps.records import RunRecord, SweepRecord

COLUMNS = ["sequences", "stride", "weights", "engine", "precision"]
SETUP = {"sequences": 20, "stride": 1, "weights": "fast", "weights_hash": "0123abcd" * 8}
SETUP |= {"engine": "openvino", "precision": "float32"}


def add_run(folder, overrides, score=None, status="finished", frames=1336, held_out=None, **setup):
    """By default on as much as DAVIS 2016 val has."""
    RunRecord("eval", overrides, ".", 0, status=status, held_out=held_out).write(folder)
    if score is not None:
        report = build_report({"clip": [(score, score)] * frames})
        write_json(folder / "scores.json", report | {"setup": SETUP | setup})


@pytest.fixture
def sweep(tmp_path):
    jobs = [
        {"table": "tmo_table3", "benchmark": "davis16", "protocol": protocol, "seed": seed}
        for protocol in ("flow", "image", "selection")
        for seed in "01"
    ]
    SweepRecord("eval", [], ".", jobs).write(tmp_path)
    for number, (score, status) in enumerate(
        [(0.8, "finished"), (0.84, "finished"), (0.7, "finished"), (0.1, "failed")]
    ):
        add_run(tmp_path / str(number), jobs[number], score, status)
    add_run(tmp_path / "4", jobs[4], status="unfinished")
    return tmp_path


def test_rows_have_mean_spread_status_and_the_papers_figure(sweep):
    rows = {row.label: row for row in read_sweep(sweep)}
    flow, image, selection = (rows[f"protocol={each} benchmark=davis16"] for each in ("flow", "image", "selection"))
    assert (flow.mean("JF"), flow.spread("JF"), flow.paper) == (pytest.approx(82), pytest.approx(8**0.5), {"JF": 86.1})
    assert (image.mean("JF"), image.spread("JF"), image.status) == (pytest.approx(70), None, "1 finished, 1 failed")
    assert (selection.mean("JF"), selection.status) == (None, "1 unfinished, 1 missing")
    assert (rows["protocol=flow benchmark=fbms"].status, rows["protocol=flow benchmark=fbms"].paper) == ("not run", {})
    assert flow.setup == dict(zip(COLUMNS, [20, 1, "fast (0123abcd)", "openvino", "float32"], strict=True))


@pytest.mark.parametrize("part", [{"stride": 4}, {"sequences": 19}, {"sequences": 30}, {"frames": 200}])
def test_no_papers_figure_stands_beside_a_part_of_the_benchmark(part, movos, tmp_path):
    add_run(tmp_path, {"table": "tmo_table3", "benchmark": "davis16", "protocol": "flow"}, 0.5, **part)
    movos("table", tmp_path)
    assert [row.paper for row in read_sweep(tmp_path) if row.paper] == []
    assert [path.name for path in tmp_path.glob("table/table.*") if "86.1" in path.read_text()] == []


def test_seeds_that_ran_differently_are_not_averaged(tmp_path):
    for seed, (score, precision) in enumerate([(0.5, "float32"), (0.6, "int8"), (0.7, "float32")]):
        add_run(tmp_path / str(seed), {"seed": str(seed)}, score, precision=precision, weights_hash=str(seed) * 64)
    assert [
        (row.label, round(row.mean("JF")), row.setup["precision"], row.setup["weights"]) for row in read_sweep(tmp_path)
    ] == [("all seed=0,2", 60, "float32", "fast (00000000 22222222)"), ("all seed=1", 60, "int8", "fast (11111111)")]


def test_only_a_tables_own_files_are_replaced(sweep, movos, tmp_path):
    (folder := tmp_path / "paper").mkdir()
    (folder / "table.tex").write_text("mine")
    with pytest.raises(SystemExit, match=r"table\.tex is not as `movos table` wrote it"):
        movos("table", sweep, "-o", folder)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"table.tex": "mine"}
    movos("table", sweep, "-o", folder, "--overwrite")
    movos("table", sweep, "-o", folder, "--figures", "JF")
    assert "J mean" not in (folder / "table.md").read_text()
    (folder / "table.md").write_text("edited")
    with pytest.raises(SystemExit, match=r"table\.md is not as"):
        movos("table", sweep, "-o", folder)


def test_three_formats_and_a_plot(sweep, movos, capsys):
    movos("table", sweep, "--figures", "JF")
    markdown, latex = ((sweep / "table" / name).read_text() for name in ("table.md", "table.tex"))
    assert capsys.readouterr().out == markdown
    line = "| flow | davis16 | 82.0 ± 2.8 | 86.1 | J&F | 2 finished | 20 | 1 | fast (0123abcd) | openvino | float32 |"
    assert line in " ".join(markdown.split())
    assert r"flow & davis16 & 82.0 $\pm$ 2.8 & 86.1 & J\&F & 2 finished & 20 & 1 & fast (0123abcd)" in latex
    first = next(csv.DictReader((sweep / "table/table.csv").read_text().splitlines()))
    assert (float(first["JF"]), first["JF_paper"]) == (pytest.approx(82), "86.1")
    assert (first["protocol"], first["benchmark"], first["best_on"]) == ("flow", "davis16", "JF")
    assert [first[key] for key in COLUMNS] == ["20", "1", "fast (0123abcd)", "openvino", "float32"]
    assert (sweep / "table/scores.png").stat().st_size > 5000


def test_numbers_are_sorted_and_plotted_as_numbers_and_held_out_scores_choose(tmp_path):
    for number, (rate, score, held_out) in enumerate([("0.01", 0.9, 0.5), ("2e-4", 0.6, 0.7), ("1e-3", 0.7, 0.6)]):
        add_run(tmp_path / str(number), {"lr": rate}, score, held_out=held_out)
    add_run(tmp_path / "3", {"lr": "10"}, status="failed")
    rows = read_sweep(tmp_path)
    assert [(row.options["lr"], row.best_on) for row in rows] == [
        *(("2e-4", "held_out"), ("1e-3", None), ("0.01", None), ("10", None))
    ]
    (axes,) = (figure := plot_scores(rows)).axes
    assert (axes.get_xscale(), list(axes.lines[0].get_xdata())) == ("log", [2e-4, 1e-3, 0.01])
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["J&F", "held-out J&F"]


def test_each_benchmark_has_its_own_best_row(tmp_path):
    for number, (benchmark, protocol) in enumerate(product("ab", ("flow", "image"))):
        add_run(tmp_path / str(number), {"benchmark": benchmark, "protocol": protocol}, number / 4)
    assert [row.best_on for row in read_sweep(tmp_path)] == [None, "JF", None, "JF"]


def test_plots_have_no_empty_rows_and_one_legend_entry_for_a_rows_seeds(sweep):
    assert plot_curves(read_sweep(sweep)) is None
    for job in "012":
        write_text(sweep / job / "log/metrics.csv", f"step,train/loss\n1,2.5\n2,{job}\n")
    rows = read_sweep(sweep)
    assert len(plot_scores(rows).axes[0].get_yticks()) == 2
    figure = plot_curves(rows)
    assert [list(line.get_ydata()) for line in figure.axes[0].lines] == [[2.5, 0], [2.5, 1], [2.5, 2]]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [row.label for row in rows[:2]]


def test_names_are_never_markup(movos, tmp_path, capsys):
    for number, name in enumerate([r"a|b_c 100%&$\frac$ *x* [red]" + "\x1b[2J", "plain"]):
        add_run(tmp_path / str(number), {"weights": name}, 0.5)
    movos("table", tmp_path)
    assert r"| a\|b_c 100%&\$\\frac\$ \*x\* \[red]\\x1b\[2J" in capsys.readouterr().out
    assert r"a\textbar{}b\_c 100\%\&\$\textbackslash{}frac\$" in (tmp_path / "table/table.tex").read_text()


def test_the_same_seed_twice_is_no_spread(tmp_path):
    for name in "ab":
        add_run(tmp_path / name, {"protocol": "flow"}, 0.5)
    assert [len(row.runs) for row in read_sweep(tmp_path)] == [1, 1]
    with pytest.raises(MovosError, match="no run in or below"):
        read_sweep(tmp_path / "c")


def test_scores_with_no_record_are_read(tmp_path):
    shutil.copy(FIXTURES / "format1/scores.json", tmp_path)
    assert [(row.status, row.mean("JF") > 0) for row in read_sweep(tmp_path)] == [("1 finished", True)]
