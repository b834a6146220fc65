"""From a torch module to a compiled OpenVINO graph that is known to compute the same."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from movos.runtime.int8 import quantise
from movos.runtime.openvino import UNUSED, core, ops, ov

log = logging.getLogger(__name__)
# Rounding to int8 moves an output by a few percent of its size. A faulty kernel moves it by far more.
_TOLERANCE = 0.15
# A product with a smaller constant takes too little time to be worth the loss of precision.
_LEAST_UNPINNED = 2048


def compile_module(
    module: nn.Module,
    examples: Sequence[np.ndarray],
    options: dict[str, Any],
    in_int8: bool,
) -> tuple[ov.CompiledModel, bool]:
    """The graph, and whether it has the precision that was asked for."""
    with (
        warnings.catch_warnings(action="ignore"),
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
    ):
        tensors = tuple(torch.tensor(np.ascontiguousarray(array)) for array in examples)
        model = _convert(torch.jit.trace(module.eval(), tensors, check_trace=False), tensors)
    tuned = model.clone()
    _unfuse_short_attention(tuned)
    _unpin_left_constants(tuned)
    if in_int8:
        quantise(tuned)
    graph = core().compile_model(tuned, "CPU", options)
    # Rounding alone can tip a network that is unsure of one picture, or sees a blank one. A fault shows on noise too.
    noise = np.random.default_rng(0)
    noisy = [noise.uniform(0, 255, x.shape).astype(x.dtype) if x.ndim == 4 and x.shape[3] == 3 else x for x in examples]
    if _agrees(graph, module, examples) or _agrees(graph, module, noisy):
        return graph, True
    log.warning("OpenVINO's fast kernels change what %s computes, so it runs in float32.", type(module).__name__)
    return core().compile_model(model, "CPU", options | {"INFERENCE_PRECISION_HINT": "f32"}), False


def _agrees(graph: ov.CompiledModel, module: nn.Module, inputs: Sequence[np.ndarray]) -> bool:
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        expected = [output.numpy() for output in module(*(torch.tensor(np.ascontiguousarray(x)) for x in inputs))]
    largest = int(np.argmax([output.size for output in expected]))
    error = np.abs(graph.create_infer_request().infer(list(inputs))[largest] - expected[largest]).mean()
    return bool(error <= _TOLERANCE * np.abs(expected[largest]).mean())


def _convert(traced: Any, examples: Sequence[Tensor]) -> ov.Model:
    # Not `convert_model`, which reports its use if the caller's program imported OpenVINO before we did.
    from openvino.frontend import FrontEndManager
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder
    from openvino.passes import ConstantFolding, Manager

    frontend = FrontEndManager().load_by_framework("pytorch")
    decoder = TorchScriptPythonDecoder(traced, example_input=examples, shared_memory=False)
    source = frontend.load(decoder)
    for place, example in zip(source.get_inputs(), examples, strict=True):
        source.set_partial_shape(place, ov.PartialShape(list(example.shape)))
        source.set_element_type(place, ov.Type(example.numpy().dtype))
    model = frontend.convert(source)
    folding = Manager()
    folding.register_pass(ConstantFolding())
    folding.run_passes(model)
    return model


def _unfuse_short_attention(model: ov.Model) -> None:
    """OpenVINO 2026.5's fused bfloat16 attention can give wrong values on a handful of tokens."""
    for node in model.get_ordered_ops():
        if node.get_type_name() != "ScaledDotProductAttention":
            continue
        query, key, value, *rest = node.input_values()
        if min(query.shape[-2], key.shape[-2]) < 16:
            mask = rest[0] if rest else np.float32(0)
            scale = rest[1] if len(rest) > 1 else np.float32(query.shape[-1] ** -0.5)
            weights = ops.softmax(ops.add(ops.multiply(ops.matmul(query, key, False, True), scale), mask), -1)
            node.output(0).replace(ops.matmul(weights, value, False, False).output(0))
            # An output of the graph cannot be fused away.
            model.add_outputs(weights.output(0))[0].get_tensor().set_names({f"{UNUSED}{node.get_instance_id()}"})


def _unpin_left_constants(model: ov.Model) -> None:
    """A constant on the left keeps a matrix product in float32, at half the speed. Adding a computed zero frees it."""
    for node in model.get_ordered_ops():
        if node.get_type_name() == "MatMul" and node.input_value(0).get_node().get_type_name() == "Constant":
            left, right = node.input_values()
            if np.prod(left.shape) < _LEAST_UNPINNED:
                continue
            any_value = ops.gather(ops.reshape(right, np.array([-1]), False), np.array(0), np.array(0))
            node.input(0).replace_source_output(ops.add(left, ops.multiply(any_value, np.float32(1e-30))).output(0))
