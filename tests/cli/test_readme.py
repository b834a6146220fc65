"""The README's commands, and the manual's, run as they are shown."""

import re
import shlex

import pytest
from support import ROOT, make_video, save_all, scene

from movos import read_sweep

README = (ROOT / "README.md").read_text()
IMAGES, MASKS = scene(3, 128)
# Only the length of each run is cut. The data set that it needs is the generated one.
BRIEF = {
    "train": "data=synthetic data.videos.clips=2 data.stills.count=2 benchmark=none data.batch_size=2 data.workers=0 "
    "backbone.pretrained=false flow=dis size=64 trainer.max_steps=1",
    "eval": "benchmark=synthetic benchmark.clips=1 benchmark.frames=4 engine=torch logger=csv",
    "segment": "--engine torch",
}


def commands(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("\\\n", "")
    return [shlex.split(line, comments=True) for line in blocks.splitlines()]


def test_the_readmes_commands(movos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_video(tmp_path / "clip.mp4", IMAGES)
    for program, *arguments in commands(README):
        if arguments[0] == "ui":  # It runs until it is stopped, as in tests/ui.
            assert (tmp_path / arguments[1]).is_file()
        elif program == "movos":
            # Ranks need a process of their own, as in test_sweeps.py.
            arguments = [each for each in arguments if each != "trainer=ddp"]
            movos(*arguments, *BRIEF.get(arguments[0], "").split())
            assert "-o" not in arguments or (tmp_path / arguments[arguments.index("-o") + 1]).exists()
        elif program == "make":
            assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
        else:  # test_command_line.py installs the package.
            assert [program, *arguments] == ["pip", "install", "."]
    assert [row.status for row in read_sweep("ablation")[:2]] == ["1 finished"] * 2


def test_the_readmes_python(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    make_video(tmp_path / "clip.mp4", IMAGES)
    exec(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1])
    assert capsys.readouterr().out.count("(128, 170)") == 3


def test_fine_tuning_teaches_the_network_another_object(movos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The shipped network takes the moving shape for the object. These labels say that it is everything else.
    for root, seed in (("mine", 1), ("mine_test", 2)):
        images, masks = scene(4, 96, seed)
        save_all(tmp_path / root / "frames/a", images)
        save_all(tmp_path / root / "masks/a", [~mask for mask in masks])
    (command,) = [each for each in commands((ROOT / "docs/training.md").read_text()) if "hydra.run.dir=tuned" in each]
    brief = ["size=96", "inference.size=96", "trainer.max_steps=25", "optimisation.optimizer.lr=5e-3", "engine=torch"]
    movos(*command[1:], *brief, "logger=csv")
    assert read_sweep("tuned")[0].mean("J_mean") > 80


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("[de]*/*.md")]), ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor
