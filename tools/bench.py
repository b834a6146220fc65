"""The parts of `movos bench` that only contributors run. In an editable install, the command finds them here."""

import csv
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np

from movos.api import Segmenter
from movos.cli.bench import main
from movos.data.examples import MixedExamples
from movos.data.flow_cache import FlowCache
from movos.data.synthetic import SyntheticStills, SyntheticVideos
from movos.data.views import PaperViews
from movos.errors import MovosError
from movos.flow.estimators import Dis
from movos.io.image_writer import write_mask
from movos.io.images import write_image
from movos.io.masks import read_object_ids
from movos.io.sources import open_source
from movos.io.video_writer import write_video
from movos.speed.suite import BACKBONES, Suite, report_line
from movos.speed.tasks import first_frames
from movos.speed.timing import Measurement, measure, milliseconds_each

# The generated images that both sides of the training benchmark load.
TRAINING_SET = {"clips": 2, "frames": 4, "count": 8, "size": 480}
_SCORED_SEQUENCES = 20
_FACTOR = 10


class FullSuite(Suite):
    def training(self) -> Iterator[str]:
        for backbone, title in BACKBONES.items():
            folder, setting = self.folder / backbone, (backbone, self.size, self.batch_size, self.device)
            baseline = measure(baseline_training, *setting, folder)
            yield report_line(f"baseline: training {title}, a sample", baseline)
            yield report_line(f"train, {title}, a sample", measure(time_training, *setting, folder), baseline)

    def scoring(self) -> Iterator[str]:
        root = self.folder / "scoring"
        for result in Segmenter(device=self.device).segment(first_frames(self.clip, self.frames)):
            write_mask(root / "masks/0" / f"{result.name}.png", result.mask)
            write_mask(root / "predicted/0" / f"{result.name}.png", np.roll(result.logits > 1, 3, axis=1))
        for part in ("masks", "predicted"):
            for copy in range(1, _SCORED_SEQUENCES):
                shutil.copytree(root / part / "0", root / part / str(copy))
        count, peer = _SCORED_SEQUENCES * (result.index + 1), None
        if find_spec("vos_benchmark"):
            yield report_line("peer: vos-benchmark", peer := measure(time_scoring, root, count, True))
        yield report_line("score, with start-up", measure(time_scoring, root, count, False), peer)

    def sizes(self) -> Iterator[str]:
        for height in (1080, 2160):
            source, path = first_frames(self.clip, self.frames), self.folder / f"{height}.mp4"
            enlarged = (
                replace(each, image=cv2.resize(each.image, (height * 16 // 9, height))) for each in source.frames
            )
            write_video(path, source, enlarged, alpha=False)
            for name, output in (("masks", "masks"), ("an overlay video", "out.mp4")):
                yield from self._against(f"segment, fast, {height}p to {name}", self._segment(path, output, runs=1))

    def interfaces(self) -> Iterator[str]:
        self._compile(self.clip, "fast", self.frames)
        for name, is_live in (("a list of arrays", False), ("a live stream", True)):
            ours = measure(time_api, self.clip, self.frames, self.device, is_live)
            yield from self._against(f"Segmenter on {name}", ours)
        root, count = self.folder / "set", 0
        for result in Segmenter(device=self.device).segment(first_frames(self.clip, self.frames)):
            for sequence in "abc":
                write_image(root / "frames" / sequence / f"{result.name}.jpg", result.image)
                write_mask(root / "masks" / sequence / f"{result.name}.png", result.mask)
                count += 1
        yield report_line("flow, with start-up", measure(time_flow, root, count))
        yield from self._against("eval, fast, with scoring", measure(time_evaluation, root, self.device))

    def scaling(self) -> Iterator[str]:
        return (
            report_line(*each) for each in scaling_jobs(self.clip, self.frames, self.device, self.folder / "scaling")
        )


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


def baseline_training(backbone: str, size: int, batch_size: int, device: str, cache: Path) -> float:
    """Milliseconds a sample, with loading in two worker processes."""
    # Imported in the measured process only.
    import torch
    from torch.utils.data import DataLoader

    from movos.models.network import to_batch
    from movos.runtime.devices import choose_device
    from movos.speed.baseline import plain_network
    from movos.training.losses import cross_entropy

    place, drawn = choose_device(device), TRAINING_SET
    videos = SyntheticVideos(cache, "train", drawn["clips"], drawn["frames"], drawn["size"])
    stills = SyntheticStills(cache, drawn["count"], drawn["size"])
    examples: Any = MixedExamples(videos.load(), stills.load(), FlowCache(Dis(), cache), 0, 0.25, PaperViews(size))
    batches = iter(DataLoader(examples, batch_size, sampler=range(4 * batch_size), num_workers=2))
    network = plain_network(backbone, size).to(place)
    network.freeze_batch_norm()
    optimizer, like = torch.optim.Adam(network.parameters(), 1e-5), next(network.parameters())

    def step() -> int:
        batch = next(batches)
        motion = torch.where(batch["motion_valid"].view(-1, 1, 1, 1), batch["flow"], batch["image"])
        optimizer.zero_grad()
        loss = cross_entropy(
            network(to_batch(batch["image"], like), to_batch(motion, like)), to_batch(batch["mask"], like)
        )
        loss.backward()
        optimizer.step()
        loss.item()  # Waits for a GPU.
        return batch_size

    return milliseconds_each(step)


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


def scaling_jobs(clip: Path, frames: int, device: str, folder: Path) -> Iterator[tuple[str, Measurement, Measurement]]:
    """Each job's title and its cost a frame, with that of the usual job. Start-up is included."""
    images = [frame.image for frame in first_frames(clip, frames).frames]
    jobs = {"usual": (frames, 1.0), "length": (_FACTOR * frames, 1.0), "pixels": (frames, _FACTOR**0.5)}
    for name, (count, zoom) in jobs.items():
        # Back and forth, so that a longer video has no cuts.
        looped = islice(cycle(images + images[-2:0:-1]), count)
        source = open_source(cv2.resize(image, None, fx=zoom, fy=zoom) for image in looped)
        write_video(folder / f"{name}.mp4", source, source.frames, alpha=False)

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


if __name__ == "__main__":
    main(FullSuite)
