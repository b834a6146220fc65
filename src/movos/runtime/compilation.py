"""From a torch module to a compiled OpenVINO graph that is known to compute the same."""

import logging
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from movos.runtime.devices import exact_float32
from movos.runtime.openvino import FLOATS, UNUSED, core, ops, ov
from movos.runtime.program import relative_error

log = logging.getLogger(__name__)
# Rounding to int8 moves an output by a few percent of its size. A faulty kernel moves it by far more.
_TOLERANCE, _FLOAT32_TOLERANCE = 0.15, 0.01
# A product with a smaller constant takes too little time to be worth the loss of precision.
_LEAST_UNPINNED = 2048


@torch.inference_mode(False)
@torch.no_grad()
@torch.autocast("cpu", enabled=False)
def compile_module(
    module: nn.Module, examples: Sequence[np.ndarray], options: dict[str, Any], in_int8: bool
) -> tuple[ov.CompiledModel | None, str]:
    """The graph and its precision, which is float32 if the one asked for changes the result.

    There is no graph if OpenVINO cannot compute what the module does.
    """
    name = type(module.eval().float()).__name__
    with _ValueWatch() as watch:
        expected = _outputs(module, examples)
    try:
        if watch.was_read:
            raise RuntimeError("it branches on values, and a trace would keep one branch for all inputs")
        model = _convert(module, _tensors(examples))
        if in_int8 or options[FLOATS] != "f32":
            with suppress(RuntimeError):
                graph, precision = _compile_rounded(model.clone(), options, in_int8)
                # Rounding alone can tip a network that is unsure of one image, or sees a blank one.
                # A fault shows on noise too.
                noisy = _with_noise(examples)
                if _agrees(graph, examples, expected) or _agrees(graph, noisy, _outputs(module, noisy)):
                    return graph, precision
            log.warning("OpenVINO's fast kernels cannot compute %s, so it runs in float32.", name)
        graph = core().compile_model(model, "CPU", options | {FLOATS: "f32"})
        if not _agrees(graph, examples, expected, _FLOAT32_TOLERANCE):
            raise RuntimeError("its graph gives other values")
        return graph, "float32"
    except MemoryError:
        raise
    except Exception as error:  # The tracer and OpenVINO's frontend each have many errors of their own.
        log.warning("OpenVINO cannot run %s (%s), so it runs in torch.", name, str(error).strip().rpartition("\n")[2])
        return None, "float32"


class _ValueWatch(TorchFunctionMode):
    """Notes whether Python reads a tensor's values, which a trace would take for constants."""

    was_read = False

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        readers = {"__bool__", "__int__", "__float__", "item", "tolist", "numpy", "__array__"}
        self.was_read |= getattr(function, "__name__", None) in readers
        return function(*arguments, **(options or {}))


def _tensors(arrays: Sequence[np.ndarray]) -> tuple[Tensor, ...]:
    return tuple(torch.tensor(np.ascontiguousarray(array)) for array in arrays)


def _outputs(module: nn.Module, inputs: Sequence[np.ndarray]) -> Sequence[Tensor]:
    with exact_float32(torch.device("cpu")):
        return module(*_tensors(inputs))


def _with_noise(inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The same inputs, with noise in place of each batch of images."""
    rng = np.random.default_rng(0)
    return [rng.uniform(0, 255, x.shape).astype(x.dtype) if x.ndim == 4 and x.shape[3] == 3 else x for x in inputs]


def _agrees(
    graph: ov.CompiledModel, inputs: Sequence[np.ndarray], expected: Sequence[Tensor], tolerance: float = _TOLERANCE
) -> bool:
    found = graph.create_infer_request().infer(list(inputs))
    return all(relative_error(found[index], output.numpy()) <= tolerance for index, output in enumerate(expected))


def _compile_rounded(model: ov.Model, options: dict[str, Any], in_int8: bool) -> tuple[ov.CompiledModel, str]:
    _unfuse_short_attention(model)
    _unpin_left_constants(model)
    floats = "float32" if options[FLOATS] == "f32" else "bfloat16"
    precision = "int8" if in_int8 and quantise(model) else floats
    return core().compile_model(model, "CPU", options), precision


def _convert(module: nn.Module, examples: Sequence[Tensor]) -> ov.Model:
    # Not `convert_model`, which reports its use if the caller's program imported OpenVINO before we did.
    from openvino.frontend import FrontEndManager
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder
    from openvino.passes import ConstantFolding, Manager

    # Deprecated, but torch.export starts 2 s slower and switches oneDNN off for every thread while it works.
    with warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(module, examples, check_trace=False)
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


# In smaller layers, finding the peak takes longer than the products save.
_LEAST_WEIGHTS = {"MatMul": 60_000, "Convolution": 16_000}
_LEAST_INPUTS, _LEAST_PLACES = 64, 32


def quantise(model: ov.Model) -> bool:
    """Rewrites the large linear layers and convolutions, and returns whether there were any."""
    layers = [node for node in model.get_ordered_ops() if node.get_type_name() in _LEAST_WEIGHTS and _gains(node)]
    for node in layers:
        _rewrite(node)
    model.validate_nodes_and_infer_types()
    return bool(layers)


def _gains(node: Any) -> bool:
    source, weights = node.input_values()
    if weights.get_node().get_type_name() != "Constant" or len(shape := list(weights.shape)) < 2:
        return False
    if node.get_type_name() == "MatMul":
        is_layer = node.get_transpose_b() and len(shape) == 2
    else:
        # A 1x1 convolution of signed values mostly projects a trunk's features, where a few channels dwarf the rest.
        is_layer = shape[2] > 1 or _is_rectified(node)
    is_large = np.prod(shape) >= _LEAST_WEIGHTS[node.get_type_name()] and shape[1] >= _LEAST_INPUTS
    return bool(is_layer and is_large and np.prod(source.shape) >= _LEAST_PLACES * shape[1])


def _is_rectified(node: Any) -> bool:
    return node.get_type_name() == "Convolution" and node.input_value(0).get_node().get_type_name() == "Relu"


def _rewrite(node: Any) -> None:
    weights = node.input_value(1).get_node().data.astype(np.float32)
    axes = [-1] if weights.ndim == 2 else [1, 2, 3]
    number, source, readers = np.float32, node.input_value(0), node.output(0).get_target_inputs()
    step = np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True).clip(1e-8) / 127
    rounded = ops.multiply(ops.convert(ops.constant(np.rint(weights / step).astype(np.int8)), "f32"), step)
    is_signed = not _is_rectified(node)
    peak = ops.maximum(ops.reduce_max(ops.abs(source) if is_signed else source, np.array(axes), True), number(1e-6))
    # OpenVINO's int8 kernels want a constant range, which the input has once it is divided by its peak.
    low, high = (number(-128), number(127)) if is_signed else (number(0), number(255))
    levels = ops.fake_quantize(ops.multiply(source, ops.divide(high, peak)), low, high, low / high, number(1), 256)
    node.input(0).replace_source_output(levels.output(0))
    node.input(1).replace_source_output(rounded.output(0))
    restored = ops.multiply(node, peak)
    for reader in readers:
        reader.replace_source_output(restored.output(0))
