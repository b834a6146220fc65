"""Scoring one rank's share of a benchmark, and gathering what all ranks found."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from statistics import fmean, median_high
from typing import Any

import numpy as np
import torch

from movos.data.clips import Clip
from movos.data.flow_cache import FlowCache
from movos.errors import MovosError
from movos.inference.evaluation import ClipSegmenter
from movos.media.picture_writer import write_result
from movos.media.rendering import render
from movos.media.resizing import limit_side
from movos.media.segmentation import Segmentation
from movos.metrics.j_and_f import JAndF
from movos.metrics.report import Report
from movos.metrics.scoring import Scoring, check_no_new_object, objects_of, pairs_to_score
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
    objects = objects_to_score(shard.clips, shard.scoring)
    # A rank that finishes early may wait for hours, and the usual group gives up after half of one. Making a group
    # is itself a collective, so that comes before the work.
    is_shared = torch.distributed.is_available() and torch.distributed.is_initialized()
    patient: Any = torch.distributed.new_group(backend="gloo", timeout=timedelta(days=365)) if is_shared else None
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
                truth = (clip.object_ids if own else clip.truth)(stem, result.mask.shape)
                if shard.scoring.counts(truth):
                    for name, *masks in pairs_to_score(clip.name, own, result.labels, truth):
                        metric.update(torch.from_numpy(masks[0]), torch.from_numpy(masks[1]), name)
        record.seconds = time.perf_counter() - start
    if is_shared:
        parts: list[dict[str, ClipRecord]] = [{}] * torch.distributed.get_world_size()
        torch.distributed.all_gather_object(parts, records, group=patient)
        torch.distributed.destroy_process_group(patient)
        records = {name: record for part in parts for name, record in part.items()}
    report = metric.report()
    if unscored := [name for name in metric.sequences if name not in report["sequences"]]:
        raise MovosError(
            f"The only mask of {', '.join(unscored)} that counts is the one that was given, so there is nothing to "
            "score. Annotate another frame, lower the stride, or remove the sequence."
        )
    return Outcome(report, {clip.name: records[clip.name] for clip in shard.clips})


def objects_to_score(clips: Sequence[Clip], scoring: Scoring) -> dict[str, dict[str, int] | None]:
    """Each clip's objects, or None if they are merged. Refuses a clip or an object that would drop out of the mean."""
    objects: dict[str, dict[str, int] | None] = {}
    for clip in clips:
        scored = [clip.masks[stem] for stem in scoring.candidates(list(clip.masks))]
        if not scored or (scoring.skip_empty and not any(clip.mask_reader(path).any() for path in scored)):
            reason = "none shows an object" if scored else "the protocol leaves out the first and the last"
            fix = f"Use a lower stride than {clip.stride}" if clip.stride > 1 else "Annotate more frames, or remove it"
            raise MovosError(f"{clip.name} has no frame to score: of its {len(clip.masks)} mask(s), {reason}. {fix}.")
        objects[clip.name] = None
        if scoring.by_object:
            objects[clip.name] = own = objects_of(clip.name, clip.mask_reader(next(iter(clip.masks.values()))))
            for path in scored:
                check_no_new_object(own, clip.mask_reader(path), path)
    return objects
