"""Makers of test files."""

import csv
import gc
import itertools
import json
import os
import subprocess
import sys
import tracemalloc
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

from movos.data.augmentation import smooth_noise
from movos.data.synthetic import Shape, draw_scene
from movos.io.frame_store import FrameStore
from movos.io.sources import open_source
from movos.models.weights import open_model
from movos.tracking.drawing import Drawer
from movos.tracking.passes import Tracking
from movos.tracking.timeline import Timeline

ROOT = Path(__file__).resolve().parents[1]
REAL_DATA = Path(os.environ.get("MOVOS_TEST_DATA", ROOT.parent / "shared/data"))
# Overrides that shrink any run on the generated set to a second or two.
SMALL = ["data.videos.clips=4", "data.stills.count=4", "benchmark.clips=3", "benchmark.frames=4", "data.batch_size=2"]
SMALL += ["engine=torch", "logger=csv"]
FROZEN = ["+exp=demo", *SMALL, "optimisation.freeze_batch_norm=true"]
FIXTURES = ROOT / "tests/fixtures"


def scene(frames=6, size=96, seed=0):
    images, masks = zip(*draw_scene(frames, size, np.random.default_rng(seed)), strict=True)
    return list(images), list(masks)


class Stage:
    """Grey scenery, and coloured shapes that go where they are told."""

    def __init__(self, size=(192, 341), objects=1, radius=35):
        rng = np.random.default_rng(0)
        self.scenery = (smooth_noise(rng, 20, size, 1) * 25 + 120).astype(np.uint8).repeat(3, axis=2)
        self.shapes = [Shape.random(radius, 255, 128, rng) for _ in range(objects)]

    def frame(self, *centres):
        """The image, and the ids of its objects."""
        image, labels = self.scenery.copy(), np.zeros(self.scenery.shape[:2], np.uint8)
        for number, (shape, centre) in enumerate(zip(self.shapes, centres, strict=True), start=1):
            labels[shape.paint(image, np.array(centre), 0)] = number
        return image, labels


def timeline_of(tracker, video, sam=None, automatic=None):
    """With these trackers instead of a preset's. `automatic` gives each frame's mask when there is no prompt."""

    def find_main_object(store):
        return (frame.with_masks(np.where(automatic[frame.index], 9, -9).astype(np.float32)) for frame in store.read())

    method = SimpleNamespace(for_prompts=Tracking(tracker, 1.3), drawer=Drawer(sam or tracker))
    method.find_main_object, method.refined = find_main_object, lambda results, *_: results
    source = open_source(video)
    return Timeline(FrameStore(source, keeps_all=not source.frames_from), method)


def box(top, left, bottom, right, shape=(24, 32)):
    mask = np.zeros(shape, bool)
    mask[top:bottom, left:right] = True
    return mask


def save(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array.astype(np.uint8) * 255 if array.dtype == bool else array).save(path, **options)
    return path


def save_all(folder, arrays, name="{:05d}.png"):
    for index, array in enumerate(arrays):
        save(folder / name.format(index), array)
    return folder


def save_palette(path, ids):
    image = Image.fromarray(ids.astype(np.uint8))
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, *[9, 9, 99] * 252, 224, 224, 192])
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    return path


def make_video(path, images, times_ms=None, sound=None, prepare=None, codec="libx264", options=None, tone=None):
    """A video at 25 frames a second, or at `times_ms`, with a 440 Hz tone in the codec `sound`.

    `tone` has other settings for the sound's stream, such as its `rate`.
    """
    times_ms = times_ms or [40 * index for index in range(len(images))]
    with av.open(str(path), "w", container_options=options or {}) as output:
        video = output.add_stream(codec, rate=25, options={"crf": "10"} if codec == "libx264" else {})
        video.height, video.width = images[0].shape[:2]
        video.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(video)
        audio = sound and output.add_stream(sound, **{"rate": 48000, "layout": "mono", **(tone or {})})
        for image, time in zip(images, times_ms, strict=True):
            frame = av.VideoFrame.from_ndarray(image, "rgba" if image.shape[2] == 4 else "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            output.mux(video.encode(frame))
        output.mux(video.encode(None))
        if audio:
            wave = 0.5 * np.sin(2 * np.pi * 440 * np.arange(48 * (times_ms[-1] + 40)) / 48000)
            frame = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "fltp", "mono")
            frame.sample_rate, frame.pts = 48000, 0
            output.mux([*audio.encode(frame), *audio.encode(None)])
    return path


def frames_of(images):
    return open_source(images).frames


def results_of(images, logits):
    """Frames as a network would give them."""
    return (frame.with_masks(each) for frame, each in zip(frames_of(images), logits, strict=False))


def network_in(weights):
    return open_model(weights).build()


def memory_growth(results, warm_up, measured):
    """How many more bytes are held after `measured` further results than after the first `warm_up`."""
    tracemalloc.start()
    held = []
    for count in (warm_up, measured):
        assert sum(1 for _ in itertools.islice(results, count)) == count
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    return held[1] - held[0]


def scores(run_folder):
    return json.loads((run_folder / "scores.json").read_text())


def logged(folder, column):
    with (folder / "log/metrics.csv").open() as file:
        return [float(row[column]) for row in csv.DictReader(file) if row.get(column)]


def assert_same_weights(one, other, tolerance):
    files = (load_file(folder / "weights.safetensors") for folder in (one, other))
    torch.testing.assert_close(*files, atol=tolerance, rtol=0)


def child_environment(**changes):
    """Without the address of a wandb service that an earlier test left in this process."""
    return {name: value for name, value in os.environ.items() if name != "WANDB_SERVICE"} | changes


def process(*arguments, cwd=ROOT, **environment):
    """Runs `python ARGUMENTS` as a process of its own."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=child_environment(**environment), capture_output=True, text=True, timeout=900
    )
