"""The default paths, each as users call it. All return milliseconds for a frame or a sample."""

import csv
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice, product
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np

from movos.api import Segmenter
from movos.config import InferenceConfig, MethodConfig, compose
from movos.data.augmentation import smooth_noise
from movos.data.synthetic import Shape
from movos.errors import MovosError
from movos.flow.estimators import Dis
from movos.io.frame_store import FrameStore
from movos.io.outputs import Output
from movos.io.sources import open_source
from movos.methods.matting import Matting
from movos.methods.tmo import with_flow
from movos.models.weights import Model
from movos.parallel import ordered_map
from movos.pipeline import Pipeline
from movos.types import Frame, SegmentedFrame, Source
from tools.bench.timing import milliseconds_each

# The generated images that both sides of the training benchmark load.
TRAINING_SET = {"clips": 2, "frames": 4, "count": 8, "size": 480}


def first_frames(path: Path, count: int) -> Source:
    source = open_source(path)
    return replace(source, frames=islice(source.frames, count), frames_from=None)


def time_segment(path: Path, count: int, output: Path, options: dict[str, Any], warm_up: int, runs: int) -> float:
    """What `movos segment` does once it has started."""
    segmenter = Segmenter(**options)

    def work(count: int = count) -> int:
        source = first_frames(path, count)
        return Output(source, output).write(segmenter.segment(source))

    return milliseconds_each(work, runs, warm_up=lambda: work(warm_up))


def time_fast_paths(path: Path, count: int, output: Path, device: str) -> dict[str, float]:
    """The network on every frame, and the two paths that track."""
    alone, fast = (Segmenter("fast", device=device, overrides=each) for each in (["tracker=none"], []))
    first_mask = next((each for each in alone.segment(first_frames(path, count)) if each.ids), None)
    paths = {"the network on every frame": alone.segment, "the default": fast.segment}
    if first_mask is not None:
        paths["--mask --preset fast"] = partial(fast.segment, mask=first_mask.mask, mask_frame=first_mask.index)

    def work(segment: Any) -> int:
        source = first_frames(path, count)
        return Output(source, output).write(segment(source))

    return _in_turns({name: partial(work, segment) for name, segment in paths.items()})


def time_clicks(path: Path, device: str) -> tuple[float, float]:
    """Medians for `Timeline.add`: a click on the main object of a new frame, and one that excludes a part of it."""
    results = list(Segmenter(device=device).segment(first_frames(path, 12)))
    timeline, times = Segmenter(device=device).open(path), []
    for result in (each for each in results if each.ids):
        depths = cv2.distanceTransform(result.mask.view(np.uint8), cv2.DIST_L2, 3)
        began = time.perf_counter()
        shown = timeline.add(result.index, points=[np.unravel_index(depths.argmax(), depths.shape)[::-1]])
        first = time.perf_counter() - began
        inside = np.argwhere(shown.mask)
        began = time.perf_counter()
        timeline.add(result.index, exclude=[inside[len(inside) // 10][::-1]])
        times.append((1000 * first, 1000 * (time.perf_counter() - began)))
        timeline.remove(1)
    if len(times) < 2:
        raise MovosError(f"The first frames of {path} show no object to click on.")
    firsts, further = zip(*times[1:], strict=True)  # The first frame loads the networks.
    return median(firsts), median(further)


def time_matting(path: Path, count: int, device: str) -> dict[str, float]:
    """From solved 1080p frames to RGBA in memory, on the threads that an output uses."""
    matting, frames = Matting(device=device), []
    for result in Segmenter(device=device).segment(first_frames(path, count)):
        image, logits = (cv2.resize(each, (1920, 1080)) for each in (result.image, result.logits))
        frames.append(Frame(image).with_masks(logits))

    def work(results: Callable[[Iterator[SegmentedFrame]], Iterator[SegmentedFrame]]) -> int:
        return sum(1 for _ in ordered_map(lambda each: each.render("cutout"), results(map(replace, frames)), 2))

    return _in_turns({"a cut-out by the mask": partial(work, iter), "with matting": partial(work, matting.stream)})


def time_all_objects(count: int, device: str) -> dict[str, float]:
    """`--objects all` on generated 480p clips, in which one shape or five move before a fixed camera."""
    segmenter, rng = Segmenter(device=device, objects="all"), np.random.default_rng(0)
    scenery = (smooth_noise(rng, 40, (480, 854), 1) * 25 + 120).astype(np.uint8).repeat(3, axis=2)
    shapes, works = [Shape.random(42, 255, 160, rng) for _ in range(5)], {}
    for objects in (1, 5):
        images = [scenery.copy() for _ in range(count)]
        for (moment, image), (place, shape) in product(enumerate(images), enumerate(shapes[:objects])):
            shape.paint(image, np.array([110 + 158 * place, 240 + 150 * np.sin(moment / 20 + place)]), moment)
        found = {each for result in segmenter.segment(images) for each in result.ids}
        works[f"{objects} moving, {len(found)} found"] = partial(_count_results, segmenter, images)
    return _in_turns(works)


def _count_results(segmenter: Segmenter, images: list[np.ndarray]) -> int:
    return sum(1 for _ in segmenter.segment(images))


def _in_turns(works: Mapping[str, Callable[[], int]]) -> dict[str, float]:
    """Medians of three turns, so that a busy spell slows all alike."""
    for work in works.values():
        work()
    turns = [[milliseconds_each(each, 1, warm_up=lambda: None) for each in works.values()] for _ in range(3)]
    return dict(zip(works, map(median, zip(*turns, strict=True)), strict=True))


def time_stages(path: Path, count: int, output: Path, device: str) -> dict[str, float]:
    """Each stage of `segment` by itself, on all cores. In a real run they overlap."""
    pipeline = Pipeline(compose(["tracker=fast"]), device)
    images = [frame.image for frame in first_frames(path, count).frames]

    def add_flow() -> list[Frame]:
        return list(with_flow(open_source(images).frames, pipeline.model.flow, pipeline.runtime.workers))

    frames = add_flow()

    def find_object() -> Iterator[SegmentedFrame]:
        return pipeline.find_main_object(FrameStore(Source(iter(frames), has_flow=True)))

    results = list(find_object())
    works = {
        "decoding": lambda: sum(1 for _ in first_frames(path, count).frames),
        "flow": lambda: len(add_flow()),
        "network and tracker": lambda: sum(1 for _ in find_object()),
        "writing": lambda: Output(open_source(images), output).write(replace(each) for each in results),
    }
    return {name: milliseconds_each(work, 1) for name, work in works.items()}


def time_paper_network(backbone: str, size: int, path: Path, device: str) -> float:
    from movos.models.tmo import PaperNetwork

    model = Model.of(PaperNetwork(backbone, False, size=size), Dis(), InferenceConfig(size, confidence="official"))
    # A graph of random weights is not worth keeping.
    pipeline = Pipeline(MethodConfig(), device, replace(model, identity=None))
    image = next(open_source(path).frames).image
    frames = [Frame(image, flow=image)] * 4 * pipeline.runtime.workers * pipeline.runtime.batch_size
    return milliseconds_each(lambda: sum(1 for _ in pipeline.predictor.stream(frames)))


def time_start(path: Path, output: Path, device: str) -> float:
    """From starting the process until the first mask is on disk."""
    times = []
    for _ in range(3):
        shutil.rmtree(output, ignore_errors=True)
        began = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-m", "movos", "segment", path, "-o", output, "--device", device],
            stdout=subprocess.DEVNULL,
        ) as run:
            while run.poll() is None and not any(output.glob("[!.]*.png")):
                time.sleep(0.005)
            times.append(1000 * (time.perf_counter() - began))
            run.kill()
    return median(times)


def time_api(path: Path, count: int, device: str, is_live: bool) -> float:
    segmenter, images = Segmenter(device=device), [frame.image for frame in first_frames(path, count).frames]
    return milliseconds_each(lambda: len([x.mask for x in segmenter.segment(iter(images) if is_live else images)]))


def time_training(backbone: str, size: int, batch_size: int, device: str, folder: Path) -> float:
    data = [f"data.videos.{key}={TRAINING_SET[key]}" for key in ("clips", "frames", "size")]
    data += [f"data.stills.{key}={TRAINING_SET[key]}" for key in ("count", "size")]
    recipe = ["+exp=tmo_mitb1", f"backbone.name={backbone}", "backbone.pretrained=false", "flow=dis", f"size={size}"]
    brief = ["data=synthetic", "data.hold_out_every=null", "benchmark=none", "trainer.max_steps=4", "logger=csv"]
    brief += [f"data.batch_size={batch_size}", "trainer.log_every_n_steps=1", _accelerator(device)]
    command("train", *recipe, *brief, *data, f"paths.cache={folder}", f"hydra.run.dir={folder}/train")
    with (folder / "train/log/metrics.csv").open() as file:
        return 1000 / median([float(row["train/samples_per_second"]) for row in csv.DictReader(file)][1:])


def time_evaluation(root: Path, device: str) -> float:
    """With the flow already in the cache."""
    options = [_accelerator(device), "precision=auto", "logger=csv"]
    command("eval", *_folder_set(root), *options, f"hydra.run.dir={root}/eval")
    return 1000 / json.loads((root / "eval/details.json").read_bytes())["fps"]


def time_flow(root: Path, count: int) -> float:
    return command("flow", *_folder_set(root), "flow=dis_steady", f"hydra.run.dir={root}/flow") / count


def time_scoring(root: Path, count: int, with_peer: bool) -> float:
    """Both run as commands, on the masks in `predicted` and `masks`."""
    peer = "import sys, vos_benchmark.benchmark as peer; peer.benchmark([sys.argv[2]], [sys.argv[1]], verbose=False)"
    arguments = ("-c", peer) if with_peer else ("-m", "movos", "score")
    return median(_python(*arguments, root / "predicted", root / "masks") for _ in range(3)) / count


def command(*arguments: Any) -> float:
    return _python("-m", "movos", *arguments)


def _python(*arguments: Any) -> float:
    began = time.perf_counter()
    if (result := subprocess.run([sys.executable, *arguments], capture_output=True, text=True)).returncode:
        raise MovosError(f"A timed command failed: {result.stderr.strip().splitlines()[-1:]}")
    return 1000 * (time.perf_counter() - began)


def _folder_set(root: Path) -> list[str]:
    return ["benchmark=folder", f"benchmark.root={root}", f"paths.cache={root}/cache"]


def _accelerator(device: str) -> str:
    return f"trainer.accelerator={device.partition(':')[0]}"
