"""Running a pipeline on one rank's share of a benchmark, and gathering the scores of all ranks."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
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
from movos.flow.estimators import Precomputed
from movos.imaging import limit_side
from movos.io.frame_store import FrameStore
from movos.io.image_writer import write_result
from movos.io.images import read_image
from movos.metrics.report import Report, build_report
from movos.metrics.scoring import FrameScores, GroundTruth, Scoring
from movos.parallel import ordered_map
from movos.pipeline import Pipeline
from movos.progress import track
from movos.tracking.timeline import Timeline
from movos.types import Frame, Prompt, SegmentedFrame, Source

# Gives results that are named by their stems, for at least the annotated frames of a clip, and the stem of a frame
# whose mask the method was given, and which therefore does not count.
ClipSegmenter = Callable[[Clip, GroundTruth], tuple[Iterator[SegmentedFrame], str | None]]


@dataclass(frozen=True)
class Shard:
    """One rank's share of an evaluation, as a single batch: ranks then stay in step, however uneven their shares."""

    own: Sequence[Clip]
    clips: Sequence[Clip]
    scoring: Scoring
    flows: FlowCache


@dataclass
class ClipRecord:
    """`seconds` went on `frames` frames, with reading and scoring. `selection` holds lists, as in `details.json`."""

    scores: FrameScores = field(default_factory=dict)
    frames: int = 0
    seconds: float = 0.0
    selection: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    overlay: np.ndarray | None = None

    def note(self, frame: int, result: SegmentedFrame) -> None:
        self.frames += 1
        if result.selected:
            for key, value in {"frame": frame, **result.confidence, "took_image": result.selected == "image"}.items():
                self.selection[key].append(value)


@dataclass(frozen=True)
class Outcome:
    report: Report
    records: dict[str, ClipRecord]

    def details(self) -> dict[str, Any]:
        """The whole of `details.json`."""
        selections = {name: record.selection for name, record in self.records.items() if record.selection}
        choices = [choice for each in selections.values() for choice in each["took_image"]]
        # A median, since each rank's first clip may have waited for the compiler.
        fps = median_high(record.frames / record.seconds for record in self.records.values())
        return {"fps": fps, "image_share": fmean(choices) if choices else None, "selection": selections}


def segment_clip(
    pipeline: Pipeline, flows: FlowCache, clip: Clip, ground_truth: GroundTruth
) -> tuple[Iterator[SegmentedFrame], str | None]:
    """The `ClipSegmenter` of a pipeline."""
    prompts, unscored, needs_flow = [], None, pipeline.protocol.needs_flow and not pipeline.needs_prompts
    if pipeline.is_temporal:
        clip.check_no_gaps("The tracker or the CRF")
    elif needs_flow and not isinstance(flows.estimator, Precomputed):
        clip.check_no_gaps("Flow")  # Also if the cache holds it already.
    # Most frames of the sparse benchmarks can be skipped, unless the method links them.
    stems = clip.seen if pipeline.is_temporal else list(clip.masks)

    if pipeline.needs_prompts:
        unscored = None if ground_truth.given_in else _first_with_object(clip)
        given_in = {1: unscored} if unscored else ground_truth.given_in
        # The CRF cannot go backwards.
        start = min(map(stems.index, given_in.values())) if pipeline.config.crf else stems.index(next(iter(clip.masks)))
        stems = stems[start:]
        for object_id, stem in given_in.items():
            size = read_image(clip.frames[stem]).shape
            mask = clip.ground_truth(stem, size) if unscored else clip.object_ids(stem, size) == object_id
            prompts.append(Prompt(stems.index(stem), object_id, mask, keeps_id=not unscored))
    elif ground_truth.given_in:
        raise MovosError("This benchmark scores each object, so they must be given. Add tracker=mask.")

    flows = flows.on(pipeline.runtime.device)

    def read(index: int) -> Frame:
        flow = flows.image(clip, stems[index]) if needs_flow and len(clip.frames) > 1 else None
        return Frame(read_image(clip.frames[stems[index]]), index, stems[index], flow=flow)

    frames = ordered_map(read, range(len(stems)), 1 if prompts else pipeline.runtime.workers)
    timeline = Timeline(FrameStore(Source(frames, has_flow=True)), pipeline, prompts)
    # A later annotation must not change the frames before it.
    timeline.tracks_backwards = not ground_truth.scoring.late_objects
    return timeline.propagate(), unscored


def _first_with_object(clip: Clip) -> str:
    for stem, path in clip.masks.items():
        if clip.mask_reader(path).any():
            return stem
    raise MovosError(f"Every mask of {clip.name} is empty, so there is nothing to track. Remove the sequence.")


def score_shard(shard: Shard, segment: ClipSegmenter, mask_folder: Path | None) -> Outcome:
    """Every rank must call this, and each gets the whole outcome."""
    ground_truths = {clip.name: _checked_ground_truth(clip, shard.scoring) for clip in shard.clips}
    # A rank that finishes early may wait for hours, and the usual group gives up after half of one. Making a group
    # is itself a collective, so that comes before the work.
    is_shared = torch.distributed.is_available() and torch.distributed.is_initialized()
    patient: Any = torch.distributed.new_group(backend="gloo", timeout=timedelta(days=365)) if is_shared else None
    records = {
        clip.name: _score_clip(clip, ground_truths[clip.name], segment, mask_folder)
        for clip in track(shard.own, "Scoring", unit="clip")
    }
    if is_shared:
        parts: list[dict[str, ClipRecord]] = [{}] * torch.distributed.get_world_size()
        torch.distributed.all_gather_object(parts, records, group=patient)
        torch.distributed.destroy_process_group(patient)
        records = {name: record for part in parts for name, record in part.items()}

    records = {clip.name: records[clip.name] for clip in shard.clips}
    scores = {name: each for record in records.values() for name, each in record.scores.items()}
    if unscored := [name for each in ground_truths.values() for name in each.names() if name not in scores]:
        raise MovosError(
            f"The only mask of {', '.join(unscored)} that counts is the one that was given, so there is nothing to "
            "score. Annotate another frame, lower the stride, or remove the sequence."
        )
    return Outcome(build_report(scores), records)


def _score_clip(clip: Clip, ground_truth: GroundTruth, segment: ClipSegmenter, mask_folder: Path | None) -> ClipRecord:
    record, start = ClipRecord(), time.perf_counter()
    positions = {stem: position for position, stem in enumerate(clip.frames)}
    middle = list(clip.masks)[len(clip.masks) // 2]
    read_ground_truth = clip.object_ids if ground_truth.given_in else clip.ground_truth

    def annotated_frames() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        results, unscored = segment(clip, ground_truth)
        for result in results:
            stem = result.name
            record.note(positions[stem], result)
            if stem == middle:
                record.overlay = limit_side(result.render("overlay"), 480)
            if mask_folder and stem in clip.masks:
                write_result(mask_folder / clip.name / f"{stem}.png", result)
            if stem in clip.masks and stem != unscored:
                yield stem, result.labels, read_ground_truth(stem, result.mask.shape)

    record.scores = ground_truth.score(annotated_frames())
    record.seconds = time.perf_counter() - start
    return record


def _checked_ground_truth(clip: Clip, scoring: Scoring) -> GroundTruth:
    """Refuses, before any work, a clip or an object that would drop out of the mean."""
    stems = scoring.candidates(list(clip.masks))
    if not any(not scoring.skip_empty or clip.mask_reader(clip.masks[stem]).any() for stem in stems):
        reason = "none shows an object" if stems else "the protocol leaves out the first and the last"
        fix = f"Use a lower stride than {clip.stride}" if clip.stride > 1 else "Annotate more frames, or remove it"
        raise MovosError(f"{clip.name} has no frame to score: of its {len(clip.masks)} mask(s), {reason}. {fix}.")
    ground_truth = GroundTruth(clip.name, clip.masks, clip.mask_reader, scoring)
    for stem in stems if scoring.by_object and not scoring.late_objects else ():
        ground_truth.check_objects(stem, clip.mask_reader(clip.masks[stem]))
    return ground_truth
