import runpy

import pytest
import torch
from huggingface_hub import constants
from support import ROOT, save_all, scene

from movos.runtime.eager import EagerRunner


@pytest.fixture
def gpu_check(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    images, masks = scene(3)
    save_all(tmp_path / "DAVIS/JPEGImages/480p/clip", images, "{:05d}.jpg")
    save_all(tmp_path / "DAVIS/Annotations/480p/clip", masks)
    main = runpy.run_path(str(ROOT / "tools/gpu_check.py"))["main"]
    return lambda device: main(["--device", device, "--data", str(tmp_path), "--size", "64", "--parts", "fast"])


def test_it_passes_with_no_download(gpu_check, tmp_path, capsys):
    gpu_check("cpu")
    output = capsys.readouterr().out
    assert "fast: random weights" in output
    assert output.count(" ok ") == 6
    assert not (tmp_path / "hub").exists()


def test_it_fails_on_wrong_values(gpu_check, monkeypatch):
    call = EagerRunner.__call__
    monkeypatch.setattr(EagerRunner, "__call__", lambda run, *x: [y * (1 + run.in_bfloat16) for y in call(run, *x)])
    with pytest.raises(SystemExit, match="1 mismatches: fast, torch, bfloat16"):
        gpu_check("cpu")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_it_fails_with_no_gpu(gpu_check):
    with pytest.raises(SystemExit, match="Nothing was checked"):
        gpu_check("cuda")
