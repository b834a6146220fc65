import shutil

import pytest
from huggingface_hub import constants
from support import scene

from movos import MovosError, Segmenter
from movos.models.hub import PINNED, hub_file, pretrained_file
from movos.models.weights import open_model
from movos.runtime.runtime import Runtime
from movos.tracking.sam2 import Sam2Tracker

TRUNK = "facebook/dinov2-small"


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """Goes offline, with a hub cache that holds the given snapshots as plain files, the last one as `main`."""

    def go(repository=TRUNK, **snapshots):
        folder = tmp_path / "hub" / f"models--{repository.replace('/', '--')}"
        for commit, files in snapshots.items():
            for part in ("refs", f"snapshots/{commit}"):
                (folder / part).mkdir(parents=True, exist_ok=True)
            for name, source in files.items():
                shutil.copy(source, folder / "snapshots" / commit / name)
            (folder / "refs/main").write_text(commit)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))

    return go


def test_the_trunk_stays_pinned_when_the_hub_moves_on_and_damage_is_found(offline):
    commit = PINNED[TRUNK][0]
    offline(**{commit: {"model.safetensors": hub_file(TRUNK)}, "f" * 40: {"model.safetensors": __file__}})
    path = pretrained_file(True, TRUNK)
    assert path.parent.name == commit
    with path.open("r+b") as file:
        file.seek(40_000_000)
        file.write(bytes(1000))
    with pytest.raises(MovosError, match="a damaged copy"):
        open_model("fast").build()


def test_graphs_of_sam_are_told_apart_without_symlinks(offline, monkeypatch):
    identities = []
    monkeypatch.setattr(Runtime, "load", lambda _, program: identities.append(program.identity))
    for commit in ("a" * 40, "b" * 40):
        offline("some/sam", **{commit: {"model.safetensors": __file__, "config.json": __file__}})
        Sam2Tracker(Runtime("cpu"), 768, 1, 2, "some/sam")
    assert len(set(identities)) == 12


@pytest.mark.parametrize("with_mask", [False, True])
def test_segmenting_offline_gives_no_advice_about_training(with_mask, offline):
    offline()
    images, masks = scene(2)
    with pytest.raises(MovosError, match="Connect once") as failure:
        list(Segmenter(engine="torch").segment(images, masks[0] if with_mask else None))
    assert "backbone" not in str(failure.value)
