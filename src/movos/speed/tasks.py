"""The default paths, each as users call it. All return milliseconds for a frame or a sample."""

import shutil
import subprocess
import sys
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

from movos.api import Segmenter
from movos.config import InferenceConfig, MethodConfig
from movos.flow.estimators import Dis
from movos.io.outputs import Output
from movos.io.sources import open_source
from movos.methods.tmo import with_flow
from movos.models.weights import Model
from movos.pipeline import Pipeline
from movos.speed.timing import milliseconds_each
from movos.types import Frame, Source


def first_frames(path: Path, count: int) -> Source:
    source = open_source(path)
    return replace(source, frames=islice(source.frames, count))


def segment(path: Path, count: int, output: Path, options: dict[str, Any], warm_up: int, runs: int) -> float:
    """What `movos segment` does once it has started."""
    segmenter = Segmenter(**options)

    def work(count: int = count) -> int:
        source = first_frames(path, count)
        return Output(source, output).write(segmenter.segment(source))

    return milliseconds_each(work, runs, warm_up=lambda: work(warm_up))


def stages(path: Path, count: int, output: Path, device: str) -> dict[str, float]:
    """Each stage of `segment` by itself, on all cores. In a real run they overlap."""
    pipeline = Pipeline(MethodConfig(), device)
    images = [frame.image for frame in first_frames(path, count).frames]

    def add_flow() -> list[Frame]:
        return list(with_flow(open_source(images).frames, pipeline.model.flow, pipeline.runtime.workers))

    frames = add_flow()
    results = list(pipeline.predictor.stream(frames))
    works = {
        "decoding": lambda: sum(1 for _ in first_frames(path, count).frames),
        "flow": lambda: len(add_flow()),
        "network": lambda: sum(1 for _ in pipeline.predictor.stream(frames)),
        "writing": lambda: Output(open_source(images), output).write(replace(each) for each in results),
    }
    return {name: milliseconds_each(work, 1) for name, work in works.items()}


def paper_network(backbone: str, size: int, path: Path, device: str) -> float:
    from movos.models.tmo import PaperNetwork

    model = Model.of(PaperNetwork(backbone, False, size=size), Dis(), InferenceConfig(size, confidence="official"))
    # A graph of random weights is not worth keeping.
    pipeline = Pipeline(MethodConfig(), device, replace(model, identity=None))
    image = next(open_source(path).frames).image
    frames = [Frame(image, flow=image)] * 4 * pipeline.runtime.workers * pipeline.runtime.batch_size
    return milliseconds_each(lambda: sum(1 for _ in pipeline.predictor.stream(frames)))


def start(path: Path, output: Path, device: str) -> float:
    """From starting the process until the first mask is on disk."""
    times = []
    for _ in range(3):
        shutil.rmtree(output, ignore_errors=True)
        began = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-m", "movos", "segment", path, "-o", output, "--device", device]
        ) as run:
            while run.poll() is None and not any(output.glob("[!.]*.png")):
                time.sleep(0.005)
            times.append(1000 * (time.perf_counter() - began))
            run.kill()
    return median(times)
