import cv2
import numpy as np
import pytest
import torch
from support import ROOT, process, scene
from torch import nn

from movos import Segmenter
from movos.errors import MovosError
from movos.runtime import devices, hardware
from movos.runtime.program import Program
from movos.runtime.runtime import Runtime


@pytest.mark.parametrize("value", ["0", "auto", "", " ", "-1", "1.5", "99999999999"])
def test_a_thread_count_that_means_nothing_gives_all_cores(value, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert hardware.cores() == cv2.getNumberOfCPUs()
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert hardware.cores() == 1


def test_int8_goes_by_vnni_alone(monkeypatch):
    monkeypatch.setattr(cv2, "checkHardwareSupport", lambda number: "VNNI" in cv2.getHardwareFeatureName(number))
    assert hardware.has_int8_products()


@pytest.mark.parametrize(("card", "is_used"), [((6, 1), False), ((7, 0), False), ((8, 9), True), ((13, 0), True)])
def test_a_card_that_torch_has_no_kernels_for_is_passed_over(card, is_used, monkeypatch):
    class Empty:
        device = torch.device("cuda:0")

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch, "empty", lambda *_, **__: Empty)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: card)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_86", "sm_90a", "sm_120", "compute_120"])
    assert str(devices.choose_device()) == ("cuda:0" if is_used else "cpu")
    if not is_used:
        with pytest.raises(MovosError, match="no kernels"):
            devices.choose_device("cuda")


def test_cuda_graphs_need_a_gpu():
    with pytest.raises(MovosError, match="need an NVIDIA GPU"):
        Runtime("cpu", engine="cuda_graphs")


def test_bfloat16_lowers_products_but_not_tables_and_inputs():
    class Ages(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("table", torch.tensor([[1001.0]]))

        def forward(self, ages):
            return ages + self.table, ages @ torch.ones(1, 1)

    total, product = Runtime("cpu", "bfloat16", "torch").load(Program(Ages))(np.array([[257]], np.float32))
    assert (total.item(), product.item()) == (1258, 256)


def test_float32_is_exact_whatever_the_caller_allows_torch(request):
    class Square(nn.Module):
        def forward(self, matrix):
            return (matrix @ matrix,)

    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("medium")
    matrix = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)
    with torch.autocast("cpu"):
        (square,) = Runtime("cpu", "float32", "torch").load(Program(Square))(matrix)
    assert np.allclose(square, matrix @ matrix, atol=1e-4)
    assert torch.get_float32_matmul_precision() == "medium"


def test_tf32_is_off_until_the_last_caller_leaves():
    first, second = (devices.exact_float32(torch.device("cuda")) for _ in range(2))
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    second.__exit__(None, None, None)
    assert torch.backends.cudnn.allow_tf32


def test_the_torch_engine_leaves_the_callers_torch_as_it_was(demo_weights):
    def state():
        modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
        return torch.get_rng_state().tolist(), torch.get_num_threads(), torch.get_float32_matmul_precision(), modes

    before = state()
    for _ in Segmenter(weights=demo_weights, device="cpu", engine="torch", crf="pairwise").segment(scene(2)[0]):
        assert state() == before


@pytest.mark.skipif(cv2.getNumberOfCPUs() < 2 or not hardware.is_x86(), reason="needs two x86 cores")
@pytest.mark.parametrize(("engine", "begun"), [("auto", "refused"), ("torch", "same")])
def test_a_forked_child_segments(engine, begun):
    result = process("-m", "runtime.forking", engine, cwd=ROOT / "tests", OMP_NUM_THREADS="2")
    assert result.stdout.split() == ["same", begun, "same", "same", "same", "0"], result.stderr
