import base64
import io
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from support import FIXTURES, save_all, scene, scores

from movos import read_sweep

NAMES = ["007", "a<b>&$\\c$", "plain"]


@pytest.fixture(scope="module")
def runs(demo_weights, movos, tmp_path_factory):
    """Two evaluations. The truth of one frame is inverted, so that both get it wrong."""
    folder = tmp_path_factory.mktemp("runs")
    for seed, name in enumerate(NAMES):
        images, masks = scene(4, seed=seed)
        if name == "plain":
            masks[2] = ~masks[2]
        save_all(folder / "videos/frames" / name, images, "f{}.png")
        save_all(folder / "videos/masks" / name, masks, "f{}.png")
    for protocol in ("flow", "image"):
        movos("eval", *options(demo_weights, folder), f"protocol={protocol}", f"hydra.run.dir={folder / protocol}")
    return folder


def options(weights, folder):
    return [f"weights={weights}", "benchmark=folder", f"benchmark.root={folder}/videos", "engine=torch", "logger=csv"]


def pictures(page):
    found = re.findall(r'<figure><img src="data:image/jpeg;base64,(.*?)" alt="(.*?)"', page.read_text())
    return [(np.array(Image.open(io.BytesIO(base64.b64decode(file)))), caption) for file, caption in found]


def test_a_report_starts_with_the_worst_frame_and_shows_what_was_missed(runs, movos):
    movos("report", runs / "flow")
    (image, caption), *others = pictures(runs / "flow/report.html")
    assert (caption.startswith("plain, f2: J "), len(others)) == (True, 11)
    red, green, blue = np.median(image, axis=(0, 1))
    assert min(red, blue) > green + 60
    assert "a<b>" not in (runs / "flow/report.html").read_text()


def test_two_runs_are_compared_also_in_wandb(runs, movos, tmp_path):
    movos("report", runs / "flow", runs / "image", "-o", tmp_path / "both.html", "--wandb")
    first, second = (scores(runs / name)["sequences"] for name in ("flow", "image"))
    changes = {name: 100 * (second[name]["JF"] - first[name]["JF"]) for name in NAMES}
    (table,) = tmp_path.glob("wandb/offline-run-*/files/media/table/report/*.json")
    lines = json.loads(table.read_text())["data"][:-1]
    assert [(line[0], line[-1]) for line in lines] == [
        (name, round(changes[name], 1)) for name in sorted(NAMES, key=lambda name: -abs(changes[name]))
    ]
    assert pictures(tmp_path / "both.html")[0][0].shape[:2] == (96, 2 * 128)
    assert len(list(tmp_path.glob("wandb/offline-run-*/files/media/images/report/frames_that_changed_most*"))) > 1


def test_a_report_replaces_only_a_report(runs, movos, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(SystemExit, match="is no report"):
        movos("report", runs / "flow", "-o", tmp_path / "mine.html")
    movos("report", runs / "flow", "-o", tmp_path / "mine.html", "--overwrite")
    movos("report", runs / "image", "-o", tmp_path / "mine.html")
    with pytest.raises(SystemExit, match="no finished run"):
        movos("report", runs)


def test_a_benchmark_that_has_moved_is_named_by_root(runs, movos, tmp_path):
    shutil.copytree(runs / "flow", run := tmp_path / "run")
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace(f"{runs}/videos", "/gone"))
    with pytest.raises(SystemExit, match="with --root"):
        movos("report", run)
    movos("report", run, "--root", runs / "videos")
    assert len(pictures(run / "report.html")) == 12


def test_scores_of_format_1_give_curves(movos, tmp_path):
    shutil.copytree(FIXTURES / "movos_0.2.0/eval/0", run := tmp_path / "run")
    config = re.sub(r"(?m)^(\s*cache:).*", rf"\1 {tmp_path}", (run / "config.yaml").read_text())
    (run / "config.yaml").write_text(config)
    movos("report", run)
    assert (pictures(run / "report.html"), "image/png" in (run / "report.html").read_text()) == ([], True)


@pytest.mark.parametrize(("given", "names"), [("plain", ["plain"]), ("[plain,'007']", ["007", "plain"])])
def test_an_evaluation_of_named_sequences_names_its_frames(given, names, runs, demo_weights, movos, tmp_path):
    movos("eval", *options(demo_weights, runs), "protocol=flow", f"sequences={given}", f"hydra.run.dir={tmp_path}")
    whole = scores(runs / "flow")["sequences"]
    assert scores(tmp_path)["sequences"] == {name: whole[name] for name in names}
    assert whole["plain"]["frames"]["name"] == ["f0", "f1", "f2", "f3"]
    with pytest.raises(SystemExit, match=r"no sequence plan\. Some that it has: plain"):
        movos("eval", *options(demo_weights, runs), "sequences=plan", f"hydra.run.dir={tmp_path}/typo")


def test_a_fine_tuning_states_the_score_from_before(runs, demo_weights, movos, tmp_path, capsys):
    start = ["+exp=demo", "data.videos.clips=2", "data.stills.count=2", "data.hold_out_every=null"]
    start += ["trainer.max_steps=2", "protocol=flow", *options(demo_weights, runs)]
    movos("train", *start, f"hydra.run.dir={tmp_path}")
    before, after = (100 * scores(folder)["JF"] for folder in (runs / "flow", tmp_path))
    assert f"J&F {before:.1f} before training, and {after:.1f} after" in capsys.readouterr().out
    assert read_sweep(tmp_path)[0].mean("before") == pytest.approx(before) != pytest.approx(after)
