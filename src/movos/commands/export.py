"""`movos export`."""

import argparse
import re
from pathlib import Path

from movos.commands.failures import plain_failures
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
    add("--overwrite", action="store_true", help="replace an existing file")
    options = parser.parse_args()

    from movos.inference.model import finds_objects, open_model
    from movos.inference.recipe import check_protocol

    with plain_failures():
        output, model = options.output.expanduser(), open_model(options.weights)
        if output.suffix.lower() != ".onnx":
            raise MovosError(f"{output} does not end in .onnx. Name the output so.")
        if output.exists() and not options.overwrite:
            raise MovosError(f"{output} exists. Choose another output, or replace it with --overwrite.")
        if not finds_objects(model.kind):
            raise MovosError(f"Only a motion-as-option network can be exported, not one of kind {model.kind}.")

        from movos.inference.export import export

        with replacing(output, options.overwrite) as scratch:
            export(model, check_protocol(options.protocol), options.frame, scratch)


if __name__ == "__main__":
    main()
