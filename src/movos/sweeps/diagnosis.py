"""Why a run scores as it does, or how two runs differ: by sequence, by frame, and in pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from matplotlib.figure import Figure

from movos.data.clips import Clip
from movos.errors import MovosError
from movos.imaging import limit_side
from movos.io.images import read_image
from movos.io.masks import read_object_ids
from movos.metrics.report import Report
from movos.sweeps.plots import add_legend, panels

LEGEND = "Blue is right, orange is wrongly taken, and magenta is missed."
# Indexed by predicted + 2 * true.
_TINTS = np.array([[0, 0, 0], [255, 150, 0], [255, 0, 200], [0, 130, 255]], np.uint8)
_MOST_CURVES, _MOST_PICTURES = 30, 12


class Picture(NamedTuple):
    image: np.ndarray
    caption: str


@dataclass(frozen=True)
class ScoredRun:
    """`report` is that of its `scores.json`, `masks` is its folder of them, and `clips` are its benchmark's."""

    label: str
    report: Report
    masks: Path
    clips: Sequence[Clip]

    def j_by_frame(self, sequence: str) -> dict[str, float]:
        """By the frames' names. It is empty for scores of format 1, which have none."""
        frames = self.report["sequences"][sequence]["frames"]
        return dict(zip(frames.get("name", []), frames["J"], strict=False))

    def places(self, sequence: str) -> list[int]:
        """Of the scored frames in their video, or among themselves if they have no names."""
        frames = self.report["sequences"][sequence]["frames"]
        if "name" not in frames:
            return list(range(len(frames["J"])))
        places = {stem: place for place, stem in enumerate(self._source(sequence)[0].frames)}
        return [places[stem] for stem in frames["name"]]

    def errors(self, sequence: str, stem: str) -> np.ndarray:
        """The frame, tinted by how the run's mask differs from the truth."""
        clip, object_id = self._source(sequence)
        image, ids = read_image(clip.frames[stem]), read_object_ids(self.masks / clip.name / f"{stem}.png")
        if object_id is None:
            predicted, true = ids > 0, clip.ground_truth(stem, image.shape)
        else:
            predicted, true = ids == object_id, clip.object_ids(stem, image.shape) == object_id
        tinted = cv2.addWeighted(image, 0.45, _TINTS[predicted + 2 * true], 0.55, 0)
        return limit_side(np.where((predicted | true)[..., None], tinted, image), 640)

    def _source(self, sequence: str) -> tuple[Clip, int | None]:
        """Its clip, and its object's id if objects were scored apart."""
        name, _, object_id = sequence.rpartition("_")
        clip = self._clips.get(sequence) or self._clips.get(name)
        if clip is None or not self.j_by_frame(sequence).keys() <= clip.masks.keys():
            raise MovosError(f"The benchmark no longer has all frames of {sequence}. Score {self.label} again.")
        return clip, None if clip.name == sequence else int(object_id)

    @cached_property
    def _clips(self) -> dict[str, Clip]:
        return {clip.name: clip for clip in self.clips}


class Diagnosis:
    """Of one run, with its worst sequences first, or of two, with those first that changed most."""

    def __init__(self, *runs: ScoredRun) -> None:
        self.runs = runs
        shared = [name for name in runs[0].report["sequences"] if name in runs[-1].report["sequences"]]
        if not shared:
            raise MovosError(f"{runs[0].label} and {runs[-1].label} have no sequence in common. Test both on one set.")
        self.scores = {name: [run.report["sequences"][name]["JF"] for run in runs] for name in shared}
        self.sequences = sorted(shared, key=lambda name: _rank(self.scores[name]))

    def table(self) -> list[list[str | float]]:
        """J&F in percent, below a line of headings."""
        is_pair, means = len(self.runs) > 1, np.mean(list(self.scores.values()), axis=0)
        lines: list[list[str | float]] = [["sequence", *(run.label for run in self.runs), *["change"] * is_pair]]
        for name, scores in [
            *((name, self.scores[name]) for name in self.sequences),
            (f"mean of {len(self.scores)}", means),
        ]:
            figures = [*scores, *[scores[-1] - scores[0]] * is_pair]
            lines.append([name, *(round(100 * float(each), 1) for each in figures)])
        return lines

    def curves(self) -> Figure:
        figure, all_axes = panels(self.sequences[:_MOST_CURVES], "frame", "J")
        for name, axes in all_axes.items():
            for run in self.runs:
                scores = 100 * np.array(run.report["sequences"][name]["frames"]["J"])
                axes.plot(run.places(name), scores, ".-", markersize=2, linewidth=1)
            axes.set_ylim(-2, 102)
        add_legend(figure, list(axes.lines), [run.label for run in self.runs])
        return figure

    def galleries(self) -> dict[str, list[Picture]]:
        """By their titles. Those of two runs show both side by side."""
        if len(self.runs) == 1:
            return {"Worst frames": self._gallery(self.runs)}
        first, second = self.runs
        return {
            "Frames that changed most": self._gallery(self.runs),
            "Worst frames of the first run": self._gallery([first]),
            "Worst frames of the second run": self._gallery([second]),
        }

    def _gallery(self, ranking: Sequence[ScoredRun]) -> list[Picture]:
        """Every sequence gives its first frame before any gives a second, or one sequence would fill the page."""
        ranked = []
        for name in self.sequences:
            scores = {run.label: run.j_by_frame(name) for run in self.runs}
            stems = set.intersection(*map(set, scores.values()))
            ranks = {stem: _rank([scores[run.label][stem] for run in ranking]) for stem in stems}
            ranked.append(sorted((rank, name, stem) for stem, rank in ranks.items())[:_MOST_PICTURES])
        chosen = [each for turn in zip_longest(*ranked) for each in sorted(filter(None, turn))][:_MOST_PICTURES]
        return [self._picture(name, stem) for _, name, stem in chosen]

    def _picture(self, sequence: str, stem: str) -> Picture:
        scores = " and ".join(f"{100 * run.j_by_frame(sequence)[stem]:.1f}" for run in self.runs)
        return Picture(np.hstack([run.errors(sequence, stem) for run in self.runs]), f"{sequence}, {stem}: J {scores}")


def _rank(scores: Sequence[float]) -> float:
    """Lowest for the worst score of one run, or for the largest change between two."""
    return scores[0] if len(scores) == 1 else -abs(scores[1] - scores[0])
