"""8-bit products, with no calibration data: each token or image is scaled by its own peak as the graph runs."""

from typing import Any

import numpy as np

from movos.runtime.openvino import ops, ov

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
