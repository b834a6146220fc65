"""Speed, as time a frame and as a ratio to a baseline that is timed in the same run."""

import time
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import torch

from movos.crf.settings import CrfSettings
from movos.crf.solve import solve
from movos.errors import MovosError
from movos.flow.estimators import Dis
from movos.inference.predictor import Predictor
from movos.inference.recipe import Recipe
from movos.inference.segmenter import Segmenter
from movos.media.pictures import limit_side
from movos.models.motion_as_option import PaperNetwork
from movos.models.placement import choose_device


def measure(source: Path, count: int, device: str) -> Iterator[str]:
    segmenter = Segmenter(device=device)
    frames = list(islice(segmenter.segment(source), count))
    if len(frames) < 2:
        raise MovosError("Timing needs two frames or more. Give a video.")
    images = [frame.image for frame in frames]
    height, width = images[0].shape[:2]
    yield f"{len(frames)} frames of {width}x{height} on {choose_device(device)}, {torch.get_num_threads()} threads"

    # Random weights take as long as trained ones.
    paper = Predictor(PaperNetwork("mit_b1", pretrained=False), Recipe(), choose_device(device), precision="float32")
    baseline = _milliseconds(lambda: paper.stream((image, image) for image in images[:4]))
    yield f"{baseline:7.1f} ms  baseline: the paper's MiT-b1 network with selection, in float32, without flow"
    fast = _milliseconds(lambda: (frame.mask for frame in islice(segmenter.segment(source), count)))
    yield f"{fast:7.1f} ms  the fast preset with decoding and flow: {baseline / fast:.1f}x as fast as the baseline"

    small = [limit_side(image, CrfSettings().longest_side) for image in images]
    flow = _milliseconds(lambda: ((Dis().field(*pair), Dis().field(*pair[::-1])) for pair in pairwise(small)))
    yield f"{flow:7.1f} ms  the CRF's forward and backward flow"
    scored: list[tuple[np.ndarray, np.ndarray]] = [(frame.image, frame.logits) for frame in frames]
    for solver in ("cut", "icm"):
        settings = CrfSettings(solver=solver)
        total = _milliseconds(lambda settings=settings: solve(scored, settings, Dis()))  # type: ignore[misc]
        share = f"{total / baseline:.2f} of the baseline's time"
        yield f"{total:7.1f} ms  superpixels, graph and label step ({solver}), with that flow: {share}"


def _milliseconds(stream: Callable[[], Iterator[object]]) -> float:
    """The time for each item of the stream, in the median of three runs."""
    runs = []
    for _ in range(3):
        start = time.perf_counter()
        count = sum(1 for _ in stream())
        runs.append(1000 * (time.perf_counter() - start) / count)
    return float(np.median(runs))
