"""A generated video file, for the demo and the benchmark: `python tools/sample_clip.py clip.mp4`."""

import sys
from pathlib import Path

import numpy as np

from movos.data.synthetic import draw_scene
from movos.io.sources import open_source
from movos.io.video_writer import write_video


def write_sample_clip(path: Path, frames: int = 48, height: int = 360) -> None:
    source = open_source(image for image, _ in draw_scene(frames, height, np.random.default_rng(0)))
    write_video(path, source, source.frames)


if __name__ == "__main__":
    write_sample_clip(Path(sys.argv[1]))
