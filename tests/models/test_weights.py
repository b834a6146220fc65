import json
import os
import shutil
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import FIXTURES, network_in, scene

from movos import Segmenter
from movos.config import InferenceConfig
from movos.data.flow_cache import FlowCache
from movos.errors import MovosError
from movos.flow.estimators import Dis
from movos.metrics.measures import region_similarity
from movos.models.fast import FastNetwork
from movos.models.tmo import PaperNetwork
from movos.models.weights import SHIPPED, describe, open_model, save_weights


@pytest.mark.parametrize("pretrained", [True, False])
def test_round_trip_stores_the_trunk_only_if_the_hub_cannot_give_it(pretrained, tmp_path):
    saved = FastNetwork("dinov2_s", pretrained, width=64, depth=1), Dis(256, True), InferenceConfig(size=128)
    save_weights(tmp_path / "w.safetensors", *saved)
    model = open_model(tmp_path / "w.safetensors")
    loaded = model.build()
    assert describe(loaded, model.flow, model.inference) == describe(*saved)
    assert json.loads(describe(*saved))["format"] == 1
    torch.testing.assert_close(loaded.state_dict(), saved[0].state_dict(), atol=0, rtol=0)
    assert any("trunk" in name for name in load_file(tmp_path / "w.safetensors")) != pretrained


def test_shipped_weights_fit_the_budget():
    assert 0 < sum(path.stat().st_size for path in SHIPPED.iterdir()) <= 25_000_000


def test_a_pickle_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": Payload()}, tmp_path / "w.ckpt")
    with pytest.raises(MovosError, match="more than plain weights"):
        open_model(tmp_path / "w.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "newer movos"),
        ({"kind": "other"}, "damaged"),
        ({"kind": "this.Network"}, r"trained with this\.Network"),
        ({"network": {"backbone": {"_target_": "this.Backbone"}}}, r"trained with this\.Backbone"),
        ({"network": {"backbone": {"_target_": "movos.create_backbone", "name": {"_target_": "this.B"}}}}, r"this\.B"),
        (None, "not written by movos"),
    ],
)
def test_descriptions_that_cannot_be_used(change, message, tmp_path):
    network = PaperNetwork("tiny", False, width=8)
    metadata = change and {"movos": json.dumps(json.loads(describe(network, Dis(), InferenceConfig())) | change)}
    save_file(network.state_dict(), tmp_path / "w.safetensors", metadata)
    with pytest.raises(MovosError, match=message):
        open_model(tmp_path / "w.safetensors").build()
    assert "this" not in sys.modules


def test_weights_that_0_2_0_trained_with_a_users_class_do_not_run_as_ours(tmp_path):
    run = shutil.copytree(FIXTURES / "movos_0.2.0/train/0", tmp_path / "run")
    assert network_in(run / "checkpoints/last.ckpt").settings["width"] == 8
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
