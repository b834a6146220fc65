"""The parts of `movos bench`. Each yields lines of the report."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from movos.speed import tasks
from movos.speed.timing import Measurement, measure

BACKBONES = {"mit_b1": "MiT-b1", "resnet101": "ResNet-101"}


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
        for stage, time in tasks.stages(self.clip, self.frames, self.folder / "stage", self.device).items():
            yield f"{time:9.1f} ms {'':17}  of which {stage}, by itself"
        yield from self._against("segment, fast, to an overlay video", self._segment(self.clip, "out.mp4"))

    def start(self) -> Iterator[str]:
        self._compile(self.clip, "fast", self.frames)
        yield report_line(
            "start to first mask, second run", measure(tasks.start, self.clip, self.folder / "first", self.device)
        )

    def networks(self) -> Iterator[str]:
        for backbone, title in BACKBONES.items():
            ours = measure(tasks.paper_network, backbone, self.size, self.clip, self.device)
            yield from self._against(f"{title} with selection", ours, backbone)

    def best(self) -> Iterator[str]:
        yield from self._against("segment, best, to masks", self._segment(self.clip, "best", "best", runs=1))

    def _segment(self, path: Path, output: str, preset: str = "fast", runs: int = 3) -> Measurement:
        warm_up = 3 if preset == "best" else self.frames
        self._compile(path, preset, warm_up)
        options = {"preset": preset, "device": self.device}
        return measure(tasks.segment, path, self.frames, self.folder / output, options, warm_up, runs)

    def _compile(self, path: Path, preset: str, count: int) -> None:
        """Fills the cache of graphs in a process of its own, so that the peak memory is not the compiler's."""
        if (path, preset) not in self._compiled:
            self._compiled.add((path, preset))
            measure(tasks.segment, path, count, self.folder / "warm", {"preset": preset, "device": self.device}, 1, 1)

    def _against(self, title: str, ours: Measurement, backbone: str = "mit_b1") -> Iterator[str]:
        if backbone not in self._baselines:
            self._baselines[backbone] = measure(_baseline, backbone, self.size, self.device)
            yield report_line(
                f"baseline: {BACKBONES[backbone]} with selection, network alone", self._baselines[backbone]
            )
        yield report_line(title, ours, self._baselines[backbone])


def _baseline(*arguments: Any) -> float:
    """Imports torch in the measured process only."""
    from movos.speed.baseline import inference

    return inference(*arguments)


def report_line(title: str, ours: Measurement, baseline: Measurement | None = None) -> str:
    ratio = f"{baseline.milliseconds / ours.milliseconds:.1f}x" if baseline else ""
    return f"{ours.milliseconds:9.1f} ms {ratio:>7} {ours.megabytes:6.0f} MB  {title}"
