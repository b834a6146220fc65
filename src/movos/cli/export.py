"""`movos export`."""

import argparse
import re
from pathlib import Path

from movos.cli.main import plain_failures
from movos.cli.segment import add_config_options
from movos.config import MethodConfig, TtaConfig, compose
from movos.errors import MovosError
from movos.files import replacing


def frame_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", text)):
        raise argparse.ArgumentTypeError("write it as WIDTHxHEIGHT, such as 1920x1080")
    return int(match[2]), int(match[1])


def main() -> None:
    parser = argparse.ArgumentParser("movos export", description="Write a network as ONNX, for any frame size.")
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="OUT.onnx")
    add("--weights", default="fast", metavar="W", help="your own weights, or an authors' checkpoint (default: fast)")
    add("--protocol", default="selection", help="flow, image, or another of the six (default: selection)")
    add("--frame", type=frame_size, default=(480, 854), help="the shape that it suits best (default: 854x480)")
    add_config_options(add)
    add("--overwrite", action="store_true", help="replace an existing file")
    options = parser.parse_args()

    from movos.pipeline import Pipeline

    with plain_failures():
        overrides = [f"protocol={options.protocol}", *options.overrides]
        pipeline = Pipeline(compose(overrides, options.config_dir, MethodConfig(options.weights)), "cpu")
        output, model = options.output.expanduser(), pipeline.model
        if output.suffix.lower() != ".onnx":
            raise MovosError(f"{output} does not end in .onnx. Name the output so.")
        if output.exists() and not options.overwrite:
            raise MovosError(f"{output} exists. Choose another output, or replace it with --overwrite.")
        if model.role != "motion" or pipeline.is_temporal or pipeline.config.tta != TtaConfig():
            raise MovosError("Only a motion-as-option network can be exported, with no tracker, CRF or TTA.")

        from movos.methods.export import export

        with replacing(output, options.overwrite) as scratch:
            export(model, pipeline.protocol, options.frame, scratch)
