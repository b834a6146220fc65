"""`movos bench`."""

import argparse
import tempfile
from pathlib import Path

from movos.commands.failures import plain_failures


def main() -> None:
    parser = argparse.ArgumentParser("movos bench", description="Measure speed, each figure beside a baseline's.")
    parser.add_argument("input", type=Path, nargs="?", help="a video or folder of frames (default: a generated clip)")
    parser.add_argument("--frames", type=int, default=48, help="how many frames to use (default: 48)")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()

    from movos.data.sample_clip import write_sample_clip
    from movos.inference.benchmark import measure

    with plain_failures(), tempfile.TemporaryDirectory() as folder:
        if options.input is None:
            options.input = Path(folder) / "clip.mp4"
            write_sample_clip(options.input, options.frames, height=480)
        for line in measure(options.input, options.frames, options.device):
            print(line, flush=True)


if __name__ == "__main__":
    main()
