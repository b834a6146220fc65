"""The options of `movos bench`."""

import argparse
import tempfile
from pathlib import Path

from movos.cli.main import plain_failures
from movos.io.sources import open_source
from movos.runtime import hardware
from movos.runtime.runtime import Runtime
from tools.bench.suite import Suite
from tools.sample_clip import write_sample_clip

_DEFAULT_PARTS = ("segment", "start", "networks")
PARTS = (
    *_DEFAULT_PARTS,
    "tracking",
    "clicks",
    "matting",
    "objects",
    "ui",
    "training",
    "scoring",
    "sizes",
    "interfaces",
    "best",
    "scaling",
)


def main() -> None:
    parser = argparse.ArgumentParser("movos bench", description="Time the default paths, each beside a baseline.")
    add = parser.add_argument
    add("input", type=Path, nargs="?", help="a video or folder of frames (default: a generated 480p clip)")
    add("--frames", type=int, default=48, help="how many frames to use (default: 48)")
    add("--parts", nargs="+", choices=[*PARTS, "all"], default=_DEFAULT_PARTS, help="default: the first three")
    add("--size", type=int, default=384, help="the input size of the paper's networks (default: 384)")
    add("--batch-size", type=int, default=4, help="for the training part (default: 4, and 16 in the paper)")
    add("--device", default="auto")
    options = parser.parse_args()
    if options.frames < 3:
        parser.error("timing needs --frames of 3 or more")

    with plain_failures(), tempfile.TemporaryDirectory() as folder:
        clip, device = options.input or Path(folder) / "clip.mp4", Runtime(options.device).device
        if options.input is None:
            write_sample_clip(clip, options.frames, height=480)
        height, width = next(open_source(clip).frames).image.shape[:2]
        print(f"Up to {options.frames} frames of {width}x{height}, on {device} with {hardware.cores()} cores.")
        print("The baseline is float32, eager and one frame at a time, as the official code runs.")
        print(f"{'time':>12} {'speed':>7} {'peak':>9}")
        suite = Suite(clip, options.frames, device, options.size, options.batch_size, Path(folder))
        for part in PARTS if "all" in options.parts else options.parts:
            for line in getattr(suite, part)():
                print(line, flush=True)


if __name__ == "__main__":
    main()
