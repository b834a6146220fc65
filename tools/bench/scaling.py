"""Whole commands on a job, and on jobs that are ten times as large in one way each."""

import shutil
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from movos.errors import MovosError
from movos.io.images import write_image
from movos.io.masks import read_object_ids
from movos.io.sources import open_source
from movos.io.video_writer import write_video
from tools.bench.tasks import command, first_frames
from tools.bench.timing import Measurement, measure

_FACTOR = 10


def scaling_jobs(clip: Path, frames: int, device: str, folder: Path) -> Iterator[tuple[str, Measurement, Measurement]]:
    """Each job's title and its cost a frame, with that of the usual job. Start-up is included."""
    images = [frame.image for frame in first_frames(clip, frames).frames]
    jobs = {"usual": (frames, 1.0), "length": (_FACTOR * frames, 1.0), "pixels": (frames, _FACTOR**0.5)}
    for name, (count, zoom) in jobs.items():
        # Back and forth, so that a longer video has no cuts.
        looped = islice(cycle(images + images[-2:0:-1]), count)
        source = open_source(cv2.resize(image, None, fx=zoom, fy=zoom) for image in looped)
        write_video(folder / f"{name}.mp4", source, source.frames)

    def arguments(method: str, job: str) -> list[object]:
        if method == "score":
            return ["score", folder / "best" / job, folder / "fast" / job]
        video = folder / ("usual.mp4" if job == "objects" else f"{job}.mp4")
        options = ["--mask", _first_mask(folder, job)] if method == "mask" else ["--preset", method]
        return ["segment", video, "-o", folder / method / job, "--device", device, *options]

    for method in ("fast", "best", "mask", "score"):
        command(*arguments(method, "usual"))  # Compiles the networks.
        shutil.rmtree(folder / method, ignore_errors=True)
        costs = {}
        for job in [*jobs, "objects"] if method == "mask" else jobs:
            total, peak = measure(command, *arguments(method, job))
            costs[job] = Measurement(total / jobs.get(job, jobs["usual"])[0], peak)
            title = f"{frames} frames" if job == "usual" else f"{_FACTOR} times the {job}"
            yield f"{method}, {title}", costs[job], costs["usual"]


def _first_mask(folder: Path, job: str) -> Path:
    """What the fast preset found. For more objects, that is cut into bands."""
    if job != "objects":
        return folder / "fast" / job / "00000.png"
    ids = read_object_ids(folder / "fast/usual/00000.png")
    if (area := np.count_nonzero(ids)) < _FACTOR:
        raise MovosError("There is no object in the first frame. Give another video.")
    ids[ids > 0] = 1 + np.arange(area) * _FACTOR // area
    write_image(folder / "objects.png", ids)
    return folder / "objects.png"
