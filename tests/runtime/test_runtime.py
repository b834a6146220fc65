import numpy as np
import pytest
import torch
from support import process
from torch import nn

from movos.errors import MovosError
from movos.files import default_cache
from movos.runtime import hardware
from movos.runtime.program import Program
from movos.runtime.runtime import Runtime

IMAGES = np.random.default_rng(0).normal(size=(2, 64, 12, 12)).astype(np.float32)
with_openvino = pytest.mark.skipif(not hardware.is_x86(), reason="needs an x86 CPU")
with_int8 = pytest.mark.skipif(not hardware.has_int8_products(), reason="needs AVX-512 VNNI")
with_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.convs = nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 96, 3, padding=1))
        self.qkv = nn.Linear(96, 3 * 384)

    def forward(self, images):
        # Attention of 4 queries on 16 keys, as in the block of SAM 2.1 that OpenVINO's fused kernel gets wrong.
        tokens = 8 * self.qkv(self.convs(images).permute(0, 2, 3, 1).reshape(-1, 16, 96))
        query, key, value = tokens.unflatten(2, (3, 4, 96)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(query[:, :, :4], key, value)
        return attended.transpose(1, 2).flatten(2).relu(), tokens[:, 0]


def error(outputs, images=IMAGES):
    with torch.no_grad():
        expected = [each.numpy() for each in Small()(torch.tensor(images))]
    return max(np.abs(ours - own).mean() / np.abs(own).mean() for ours, own in zip(outputs, expected, strict=True))


@pytest.mark.parametrize(
    ("runtime", "least", "most"),
    [
        (("cpu", "float32", "torch"), 0, 1e-5),
        (("cpu", "bfloat16", "torch"), 1e-4, 0.05),
        (("cpu", "float32", "auto"), 0, 1e-5),
        (("cpu", "bfloat16", "auto"), 0, 0.05),
        pytest.param(("cpu", "int8", "auto"), 1e-3, 0.08, marks=with_int8),
        pytest.param(("cuda", "float32", "auto"), 0, 1e-4, marks=with_cuda),
        pytest.param(("cuda", "auto", "cuda_graphs"), 0, 0.05, marks=with_cuda),
        pytest.param(("cuda", "auto", "auto"), 0, 0.05, marks=with_cuda),
    ],
)
def test_every_runtime_computes_the_same_for_any_input_and_shape(runtime, least, most, caplog):
    run = Runtime(*runtime).load(Program(Small))
    inputs = [IMAGES, IMAGES[::-1] / 2, IMAGES[:1], IMAGES]
    # All results come first, so that one which a later call overwrites is found out.
    for outputs, images in zip([run(each) for each in inputs], inputs, strict=True):
        assert least <= error(outputs, images.copy()) < most
    assert "float32" not in caplog.text


@with_openvino
@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_a_stored_graph_needs_no_module_and_a_damaged_one_is_made_again(precision, monkeypatch, tmp_path):
    monkeypatch.setenv("MOVOS_CACHE", str(tmp_path))
    first = Runtime("cpu", precision).load(Program(Small, "small"))(IMAGES)
    assert np.array_equal(Runtime("cpu", precision).load(Program(pytest.fail, "small"))(IMAGES)[0], first[0])
    (blob,) = (default_cache() / "graphs").iterdir()
    whole = blob.read_bytes()
    middle = len(whole) // 2
    for damaged in (b"", whole[:5000], whole[:middle] + bytes(2000) + whole[middle + 2000 :]):
        blob.write_bytes(damaged)
        assert np.array_equal(Runtime("cpu", precision).load(Program(Small, "small"))(IMAGES)[0], first[0])
        assert np.array_equal(Runtime("cpu", precision).load(Program(pytest.fail, "small"))(IMAGES)[0], first[0])


@with_int8
def test_a_network_of_which_int8_would_ruin_any_output_runs_in_float32_from_then_on(caplog):
    class Lopsided(nn.Linear):
        def forward(self, tokens):
            return tokens.repeat(1, 8), super().forward(tokens)

    module, tokens = Lopsided(128, 512), np.random.default_rng(0).normal(size=(64, 128)).astype(np.float32)
    tokens[:, 0], module.weight.data[:, 0] = 1e4, 0
    expected = module(torch.tensor(tokens))[1].detach().numpy()
    for build in (lambda: module, pytest.fail):
        runtime = Runtime("cpu")
        assert np.allclose(runtime.load(Program(build, "lopsided"))(tokens)[1], expected, atol=1e-4)
        assert runtime.ran()["precision"] == "float32"
    assert "runs in float32" in caplog.text


@with_int8
def test_rounding_in_a_score_near_zero_is_no_fault():
    class Scoring(nn.Linear):
        def forward(self, tokens):
            features = super().forward(tokens)
            return features, features[0, :3] - exact

    module, tokens = Scoring(128, 512), np.random.default_rng(0).normal(size=(64, 128)).astype(np.float32)
    exact = nn.Linear.forward(module, torch.tensor(tokens))[0, :3].detach()
    runtime = Runtime("cpu")
    assert 0 < np.abs(runtime.load(Program(lambda: module))(tokens)[1]).max() < 0.05
    assert runtime.ran()["precision"] == "int8"


@with_openvino
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + 1 if x.sum() > 0 else x - 1,
        lambda x: torch.from_numpy(np.cbrt(x.numpy())),
        lambda x: torch.special.bessel_j0(x),
    ],
    ids=["branch", "numpy", "unknown operation"],
)
def test_a_module_that_openvino_cannot_run_runs_in_torch(function):
    class Odd(nn.Module):
        def forward(self, values):
            return (function(values),)

    runtime = Runtime("cpu", "float32")
    run = runtime.load(Program(Odd))
    for values in (np.float32([1, 2]), np.float32([-1, -2])):
        assert np.array_equal(run(values)[0], function(torch.tensor(values)))
    assert runtime.ran() == {"device": "cpu", "engine": "torch", "precision": "float32"}


@with_openvino
def test_openvino_cannot_report_its_use():
    code = "import movos.runtime.compilation, openvino; print(openvino.tools.ovc.telemetry_utils.tm)"
    assert process("-c", code).stdout.count("telemetry_stub")


def test_other_processors_run_plain_float32(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert error(Runtime("cpu").load(Program(Small))(IMAGES)) < 1e-5
    with pytest.raises(MovosError, match="int8 needs an x86 CPU"):
        Runtime("cpu", "int8")


@pytest.mark.parametrize(
    ("asked", "ran"),
    [
        (("bfloat16", "torch"), ("torch", "bfloat16")),
        (("float32", "torch"), ("torch", "float32")),
        pytest.param(("float32", "auto"), ("openvino", "float32"), marks=with_openvino),
        pytest.param(("auto", "auto"), ("openvino", "int8"), marks=with_int8),
    ],
)
def test_a_runtime_tells_what_ran_also_from_a_stored_graph(asked, ran):
    for _ in range(2):
        runtime = Runtime("cpu", *asked)
        run = runtime.load(Program(Small, "small"))
        assert runtime.ran()["engine"] == "none"
        run(IMAGES)
        assert runtime.ran() == {"device": "cpu", "engine": ran[0], "precision": ran[1]}


@with_openvino
def test_bfloat16_on_a_processor_without_it_is_told_as_float32():
    code = """if True:
        import numpy, torch
        from movos.runtime.runtime import Program, Runtime
        class Square(torch.nn.Module):
            def forward(self, x): return (x @ x,)
        runtime = Runtime("cpu", "bfloat16")
        runtime.load(Program(Square))(numpy.eye(4, dtype="f"))
        print(*runtime.ran().values())"""
    assert process("-c", code, ONEDNN_MAX_CPU_ISA="AVX2").stdout.split() == ["cpu", "openvino", "float32"]
