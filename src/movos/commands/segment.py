"""`movos segment`."""

import argparse
import signal
import warnings
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from movos.commands.failures import plain_failures
from movos.errors import BrokenInputError, MovosError, printable

if TYPE_CHECKING:
    from movos.media.outputs import Output


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("movos segment", description="Find the main object and write its masks.")
    add = parser.add_argument
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="a video, a folder of frames or one picture")
    add(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="a folder, a video (.mp4, .mov, .mkv, .webm) or a picture (.png, .jpg). With several inputs: a folder, "
        "or a path with {name} in it",
    )
    add(
        "--as",
        dest="style",
        choices=("masks", "soft", "overlay", "cutout"),
        help="what to write (default: overlay for a video, else masks)",
    )
    add("--preset", default="fast", help="fast (default), or best, which is more accurate and several times slower")
    add("--weights", metavar="W", help="your own weights, or an authors' checkpoint")
    add("--mask", type=Path, metavar="FIRST.png", help="follow the object, or the objects, that this mask marks")
    add(
        "--mask-frame",
        type=int,
        metavar="N",
        help="the marked frame, from 0 (default: the one that the mask is named after, or else the first)",
    )
    add("--crf", help="unary, pairwise or higher_order: refine the masks, or follow --mask, with the CRF")
    add("--protocol", default="selection", help="flow, image, or another of the six (default: selection)")
    add("--flow", help="dis or raft (default: what the weights were trained with)")
    add("--device", default="auto", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add("--precision", default="auto", help="float32, bfloat16 or int8 (default: the fastest that the hardware has)")
    add("--engine", default="auto", help="torch runs the networks in plain PyTorch (default: they are compiled)")
    add("--overwrite", action="store_true", help="replace existing files, and remove an earlier run's masks")
    return parser.parse_args()


def plan_outputs(options: argparse.Namespace) -> "list[Output]":
    """Opens every input and checks every output, so that a mistake shows before the work and not after it."""
    from movos.media.outputs import Output
    from movos.media.sources import open_source

    if options.mask and len(options.inputs) > 1:
        raise MovosError("--mask belongs to one video. Segment each input in a call of its own.")
    outputs = []
    for path in options.inputs:
        source, name = open_source(path), path.resolve().name if path.is_dir() else path.stem
        output = Output(source, Path(options.output.replace("{name}", name)).expanduser(), options.style)
        if len(options.inputs) > 1 and "{name}" not in options.output:
            if output.suffix:
                raise MovosError(
                    f"Several inputs need a folder, or a pattern such as -o 'out/{{name}}{output.suffix}'."
                )
            if source.video or path.is_dir():
                output = Output(source, output.path / name, options.style)
        outputs.append(output)

    read = {file.resolve() for output in outputs for file in (output.source.video, *output.source.files) if file}
    read |= {path.resolve() for path in (*options.inputs, options.mask) if path}
    for output in outputs:
        if clash := read & {path.resolve() for path in (output.path, *output.files())}:
            raise MovosError(f"{min(clash)} is an input, so nothing is written there. Choose another output.")
        output.check(options.overwrite)
    written = Counter(file.resolve() for output in outputs for file in output.files())
    written.update(output.path.resolve() for output in outputs if not output.suffix and len(output.source.files) != 1)
    if twice := [file for file, count in written.items() if count > 1]:
        raise MovosError(f"Two inputs of the same name would both write {twice[0]}. Segment them in separate calls.")
    return outputs


def main() -> None:
    options = parse_arguments()
    # Pillow's guard warns of a phone's 108 megapixels, and movos has a limit of its own.
    warnings.filterwarnings("ignore", ".*decompression bomb")
    with plain_failures():
        outputs = plan_outputs(options)

        from movos import Segmenter
        from movos.progress import is_shown, track

        segmenter = Segmenter(
            options.preset,
            options.weights,
            options.device,
            options.protocol,
            options.flow,
            options.precision,
            options.crf,
            options.engine,
        )
        breaks = []
        for path, output in zip(options.inputs, outputs, strict=True):
            frames = segmenter.segment(output.source, options.mask, options.mask_frame)
            try:
                count = output.write(track(frames, path.name, output.source.count))
            except BrokenInputError as error:
                breaks.append(str(error))
                continue
            if is_shown():
                print(printable(f"{path}: {count} frame(s) written to {output.path}"))
        if breaks:
            raise BrokenInputError(" ".join(breaks))


if __name__ == "__main__":
    # As Ctrl-C does, a plain kill then removes the unfinished file.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main()
