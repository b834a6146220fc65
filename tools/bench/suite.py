"""The parts of `movos bench`. Each yields lines of the report."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from movos.api import Segmenter
from movos.io.image_writer import write_mask
from movos.io.images import write_image
from movos.io.video_writer import write_video
from tools.bench import tasks
from tools.bench.page import time_page
from tools.bench.scaling import scaling_jobs
from tools.bench.timing import Measurement, measure

BACKBONES = {"mit_b1": "MiT-b1", "resnet101": "ResNet-101"}
_SCORED_SEQUENCES = 20


@dataclass(frozen=True)
class Suite:
    """`size` and `batch_size` are those of the paper's networks. `folder` is for scratch files."""

    clip: Path
    frames: int
    device: str
    size: int
    batch_size: int
    folder: Path
    _baselines: dict[str, Measurement] = field(default_factory=dict)
    _compiled: set[tuple[Path, str]] = field(default_factory=set)

    def segment(self) -> Iterator[str]:
        yield from self._against("segment, fast, to masks", self._segment(self.clip, "masks"))
        for stage, milliseconds in tasks.time_stages(
            self.clip, self.frames, self.folder / "stage", self.device
        ).items():
            yield f"{milliseconds:9.1f} ms {'':17}  of which {stage}, by itself"
        yield from self._against("segment, fast, to an overlay video", self._segment(self.clip, "out.mp4"))

    def tracking(self) -> Iterator[str]:
        return _against_the_first(tasks.time_fast_paths(self.clip, self.frames, self.folder / "tracking", self.device))

    def matting(self) -> Iterator[str]:
        return _against_the_first(tasks.time_matting(self.clip, self.frames, self.device))

    def objects(self) -> Iterator[str]:
        return _against_the_first(tasks.time_all_objects(self.frames, self.device))

    def clicks(self) -> Iterator[str]:
        peer, ours = _baseline("clicks", self.clip, self.device), tasks.time_clicks(self.clip, self.device)
        for name, baseline, own in zip(("the first click on a frame", "a further click"), peer, ours, strict=True):
            yield f"{baseline:9.1f} ms {'':17}  peer: SAM 2.1 in transformers, {name}"
            yield f"{own:9.1f} ms {baseline / own:6.1f}x {'':9}  {name}"

    def ui(self) -> Iterator[str]:
        for name, (figure, unit) in time_page(self.clip, self.frames, self.device, self.folder / "ui").items():
            yield f"{figure:9.1f} {unit:20}  {name}"

    def start(self) -> Iterator[str]:
        self._compile(self.clip, "fast", self.frames)
        yield report_line(
            "start to first mask, second run", measure(tasks.time_start, self.clip, self.folder / "first", self.device)
        )

    def networks(self) -> Iterator[str]:
        for backbone, title in BACKBONES.items():
            ours = measure(tasks.time_paper_network, backbone, self.size, self.clip, self.device)
            yield from self._against(f"{title} with selection", ours, backbone)

    def best(self) -> Iterator[str]:
        yield from self._against("segment, best, to masks", self._segment(self.clip, "best", "best", runs=1))

    def training(self) -> Iterator[str]:
        for backbone, title in BACKBONES.items():
            folder, setting = self.folder / backbone, (backbone, self.size, self.batch_size, self.device)
            baseline = measure(_baseline, "training", *setting, folder)
            yield report_line(f"baseline: training {title}, a sample", baseline)
            yield report_line(f"train, {title}, a sample", measure(tasks.time_training, *setting, folder), baseline)

    def scoring(self) -> Iterator[str]:
        root = self.folder / "scoring"
        for result in Segmenter(device=self.device).segment(tasks.first_frames(self.clip, self.frames)):
            write_mask(root / "masks/0" / f"{result.name}.png", result.mask)
            write_mask(root / "predicted/0" / f"{result.name}.png", np.roll(result.logits > 1, 3, axis=1))
        for part in ("masks", "predicted"):
            for copy in range(1, _SCORED_SEQUENCES):
                shutil.copytree(root / part / "0", root / part / str(copy))
        count, peer = _SCORED_SEQUENCES * (result.index + 1), None
        if find_spec("vos_benchmark"):
            yield report_line("peer: vos-benchmark", peer := measure(tasks.time_scoring, root, count, True))
        yield report_line("score, with start-up", measure(tasks.time_scoring, root, count, False), peer)

    def sizes(self) -> Iterator[str]:
        for height in (1080, 2160):
            source, path = tasks.first_frames(self.clip, self.frames), self.folder / f"{height}.mp4"
            enlarged = (
                replace(each, image=cv2.resize(each.image, (height * 16 // 9, height))) for each in source.frames
            )
            write_video(path, source, enlarged)
            for name, output in (("masks", "masks"), ("an overlay video", "out.mp4")):
                yield from self._against(f"segment, fast, {height}p to {name}", self._segment(path, output, runs=1))

    def interfaces(self) -> Iterator[str]:
        self._compile(self.clip, "fast", self.frames)
        for name, is_live in (("a list of arrays", False), ("a live stream", True)):
            ours = measure(tasks.time_api, self.clip, self.frames, self.device, is_live)
            yield from self._against(f"Segmenter on {name}", ours)
        root, count = self.folder / "set", 0
        for result in Segmenter(device=self.device).segment(tasks.first_frames(self.clip, self.frames)):
            for sequence in "abc":
                write_image(root / "frames" / sequence / f"{result.name}.jpg", result.image)
                write_mask(root / "masks" / sequence / f"{result.name}.png", result.mask)
                count += 1
        yield report_line("flow, with start-up", measure(tasks.time_flow, root, count))
        yield from self._against("eval, fast, with scoring", measure(tasks.time_evaluation, root, self.device))

    def scaling(self) -> Iterator[str]:
        return (
            report_line(*each) for each in scaling_jobs(self.clip, self.frames, self.device, self.folder / "scaling")
        )

    def _segment(self, path: Path, output: str, preset: str = "fast", runs: int = 3) -> Measurement:
        warm_up = 3 if preset == "best" else self.frames
        self._compile(path, preset, warm_up)
        options = {"preset": preset, "device": self.device}
        return measure(tasks.time_segment, path, self.frames, self.folder / output, options, warm_up, runs)

    def _compile(self, path: Path, preset: str, count: int) -> None:
        """Fills the cache of graphs in a process of its own, so that the peak memory is not the compiler's."""
        if (path, preset) not in self._compiled:
            self._compiled.add((path, preset))
            measure(
                tasks.time_segment, path, count, self.folder / "warm", {"preset": preset, "device": self.device}, 1, 1
            )

    def _against(self, title: str, ours: Measurement, backbone: str = "mit_b1") -> Iterator[str]:
        if backbone not in self._baselines:
            self._baselines[backbone] = measure(_baseline, "inference", backbone, self.size, self.device)
            yield report_line(
                f"baseline: {BACKBONES[backbone]} with selection, network alone", self._baselines[backbone]
            )
        yield report_line(title, ours, self._baselines[backbone])


def _against_the_first(times: dict[str, float]) -> Iterator[str]:
    baseline = next(iter(times.values()))
    for name, milliseconds in times.items():
        yield f"{milliseconds:9.1f} ms {baseline / milliseconds:6.2f}x {'':9}  {name}"


def _baseline(name: str, *arguments: Any) -> Any:
    """Imports torch in the measured process only."""
    return getattr(import_module("tools.bench.baseline"), name)(*arguments)


def report_line(title: str, ours: Measurement, baseline: Measurement | None = None) -> str:
    ratio = f"{baseline.milliseconds / ours.milliseconds:.1f}x" if baseline else ""
    return f"{ours.milliseconds:9.1f} ms {ratio:>7} {ours.megabytes:6.0f} MB  {title}"
