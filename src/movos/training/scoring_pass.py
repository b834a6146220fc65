"""Scoring one rank's share of a benchmark, and gathering what all ranks found."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median_high
from typing import Any

import numpy as np
import torch

from movos.data.clips import Clip
from movos.data.flow_cache import FlowCache
from movos.inference.evaluation import ClipSegmenter
from movos.media.masks import read_object_ids
from movos.media.picture_writer import write_result
from movos.media.rendering import render
from movos.media.resizing import limit_side
from movos.media.segmentation import Segmentation
from movos.metrics.j_and_f import JAndF
from movos.metrics.report import Report
from movos.metrics.scoring import Scoring, objects_of, pairs_to_score
from movos.progress import track


@dataclass(frozen=True)
class Shard:
    """One rank's share of an evaluation, as a single batch: ranks then stay in step, however uneven their shares."""

    own: Sequence[Clip]
    clips: Sequence[Clip]
    scoring: Scoring
    flows: FlowCache


@dataclass
class ClipRecord:
    """`seconds` went on `frames` frames, with reading and scoring. The lists say what selection did in each `frame`."""

    frames: int = 0
    seconds: float = 0.0
    frame: list[int] = field(default_factory=list)
    flow: list[float] = field(default_factory=list)
    image: list[float] = field(default_factory=list)
    took_image: list[bool] = field(default_factory=list)
    overlay: np.ndarray | None = None

    def note(self, frame: int, result: Segmentation) -> None:
        if result.selected:
            self.frame.append(frame)
            self.flow.append(result.confidence["flow"])
            self.image.append(result.confidence["image"])
            self.took_image.append(result.selected == "image")


@dataclass(frozen=True)
class Outcome:
    report: Report
    records: dict[str, ClipRecord]

    def details(self) -> dict[str, Any]:
        """The whole of `details.json`."""
        records = list(self.records.values())
        choices = [choice for record in records for choice in record.took_image]
        # A median, since each rank's first clip may have waited for the compiler.
        return {
            "fps": median_high(record.frames / record.seconds for record in records),
            "image_share": fmean(choices) if choices else None,
            "selection": {
                name: {key: getattr(record, key) for key in ("frame", "flow", "image", "took_image")}
                for name, record in self.records.items()
                if record.frame
            },
        }


def score_shard(shard: Shard, segment: ClipSegmenter, device: torch.device, mask_folder: Path | None) -> Outcome:
    """Every rank must call this, and each gets the whole outcome."""
    objects = {clip.name: _objects(clip) if shard.scoring.by_object else None for clip in shard.clips}
    metric = JAndF([name for clip, own in objects.items() for name in own or [clip]]).to(device)
    records = {}
    for clip in track(shard.own, "Scoring", unit="clip"):
        record = records[clip.name] = ClipRecord()
        scored, middle = set(shard.scoring.candidates(list(clip.masks))), list(clip.masks)[len(clip.masks) // 2]
        places = {stem: place for place, stem in enumerate(clip.frames)}
        start = time.perf_counter()
        for stem, result, was_given in segment(clip):
            record.frames += 1
            record.note(places[stem], result)
            if mask_folder and stem in clip.masks:
                write_result(mask_folder / clip.name / f"{stem}.png", result)
            if stem == middle:
                record.overlay = limit_side(render("overlay", result), 480)
            if stem in scored and not was_given:
                own = objects[clip.name]
                truth = read_object_ids(clip.masks[stem]) if own else clip.truth(stem, result.mask.shape)
                if shard.scoring.counts(truth):
                    for name, *masks in pairs_to_score(clip.name, own, result.labels, truth):
                        metric.update(torch.from_numpy(masks[0]), torch.from_numpy(masks[1]), name)
        record.seconds = time.perf_counter() - start
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        parts: list[dict[str, ClipRecord]] = [{}] * torch.distributed.get_world_size()
        torch.distributed.all_gather_object(parts, records)
        records = {name: record for part in parts for name, record in part.items()}
    return Outcome(metric.report(), {clip.name: records[clip.name] for clip in shard.clips})


def _objects(clip: Clip) -> dict[str, int]:
    return objects_of(clip.name, read_object_ids(next(iter(clip.masks.values()))))
