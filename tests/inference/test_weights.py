import json
import os
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import FIXTURES, scene

from movos import Segmenter
from movos.data.flow_cache import FlowCache
from movos.errors import MovosError
from movos.flow.estimators import Dis
from movos.inference.model import SHIPPED
from movos.inference.recipe import Recipe
from movos.inference.weights import Weights, load_weights
from movos.metrics.measures import region_similarity
from movos.models.fast import FastNetwork
from movos.models.motion_as_option import PaperNetwork


@pytest.mark.parametrize("pretrained", [True, False])
def test_round_trip_stores_the_trunk_only_if_the_hub_cannot_give_it(pretrained, tmp_path):
    saved = Weights(FastNetwork("dinov2_s", pretrained, width=64, depth=1), Dis(256, True), Recipe(size=128))
    saved.save(tmp_path / "w.safetensors")
    loaded = load_weights(tmp_path / "w.safetensors")
    assert loaded.describe() == saved.describe()
    torch.testing.assert_close(loaded.network.state_dict(), saved.network.state_dict(), atol=0, rtol=0)
    assert any("trunk" in name for name in load_file(tmp_path / "w.safetensors")) != pretrained


def test_shipped_weights_fit_the_budget():
    assert 0 < sum(path.stat().st_size for path in SHIPPED.iterdir()) <= 25_000_000


def test_a_pickle_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": Payload()}, tmp_path / "w.ckpt")
    with pytest.raises(MovosError, match="more than plain weights"):
        load_weights(tmp_path / "w.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 99}, "newer movos"), ({"kind": "os.system"}, "damaged"), (None, "not written by movos")],
)
def test_descriptions_that_cannot_be_used(change, message, tmp_path):
    weights = Weights(PaperNetwork("tiny", False, width=8), Dis(), Recipe())
    metadata = change and {"movos": json.dumps(json.loads(weights.describe()) | change)}
    save_file(weights.network.state_dict(), tmp_path / "w.safetensors", metadata)
    with pytest.raises(MovosError, match=message):
        load_weights(tmp_path / "w.safetensors")


def test_weights_that_0_2_0_trained_with_a_users_class_do_not_run_as_ours(tmp_path):
    run = shutil.copytree(FIXTURES / "movos_0.2.0/train/0", tmp_path / "run")
    assert load_weights(run / "checkpoints/last.ckpt").network.settings["width"] == 8
    config = (run / "config.yaml").read_text()
    (run / "config.yaml").write_text(config.replace("movos.models.motion_as_option.PaperNetwork", "own.Inverted"))
    with pytest.raises(MovosError, match=r"trained with own\.Inverted"):
        Segmenter(weights=run / "checkpoints/last.ckpt")


def test_what_the_first_release_stored_still_opens():
    (image, following), (mask, _) = scene(2, 128)
    result = next(
        Segmenter(weights=FIXTURES / "format1/weights.safetensors", engine="torch").segment([image, following])
    )
    assert region_similarity(result.mask, mask) > 0.8
    assert FlowCache(Dis(512, remove_camera=True), "cache").folder.name == "dis-43b40887235f86a6"
