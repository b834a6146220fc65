"""Running a pipeline on one rank's share of a benchmark, and gathering the scores of all ranks."""

import time
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from statistics import fmean, median_high
from typing import Any

import numpy as np
import torch

from movos.config import UserConfig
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
from movos.training.simulated_user import Truth, click_on_errors, give_objects
from movos.types import Frame, SegmentedFrame, Source


@dataclass(frozen=True)
class Shard:
    """One rank's share of an evaluation, as a single batch: ranks then stay in step, however uneven their shares."""

    own: Sequence[Clip]
    clips: Sequence[Clip]
    scoring: Scoring
    flows: FlowCache
    user: UserConfig


@dataclass
class ClipRecord:
    """`seconds` went on `frames` frames, with reading and scoring. `selection` holds lists, as in `details.json`.

    `earlier_rounds` are the scores before each round of corrections.
    """

    scores: FrameScores = field(default_factory=dict)
    earlier_rounds: list[FrameScores] = field(default_factory=list)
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
        details = {"fps": fps, "image_share": fmean(choices) if choices else None, "selection": selections}
        return details | ({"rounds": curve} if (curve := self.by_round()) else {})

    def by_round(self) -> list[float]:
        """J&F before the first round of corrections and after each, if there were any."""
        rounds = zip(*(record.earlier_rounds for record in self.records.values()), strict=True)
        earlier = [build_report(dict(ChainMap(*each)))["JF"] for each in rounds]
        return [*earlier, self.report["JF"]] if earlier else []


def _open_clip(
    pipeline: Pipeline, shard: Shard, clip: Clip, ground_truth: GroundTruth
) -> tuple[Timeline, list[str], str | None]:
    """A timeline with the prompts that the method takes, its frames' stems, and that of one which does not count."""
    prompts, unscored, needs_flow = [], None, pipeline.protocol.needs_flow and not pipeline.needs_prompts
    flows = shard.flows.on(pipeline.runtime.device)
    if pipeline.is_temporal:
        clip.check_no_gaps("The tracker or the CRF")
    elif needs_flow and not isinstance(flows.estimator, Precomputed):
        clip.check_no_gaps("Flow")  # Also if the cache holds it already.
    # Most frames of the sparse benchmarks can be skipped, unless the method links them.
    stems = clip.seen if pipeline.is_temporal else list(clip.masks)

    if ground_truth.scoring.matches_objects and pipeline.needs_prompts:
        raise MovosError("This benchmark gives no objects, and this method needs them. Use tracker=all.")
    if pipeline.needs_prompts:
        unscored = None if ground_truth.given_in else _first_with_object(clip)
        given_in = {1: unscored} if unscored else ground_truth.given_in
        # The CRF cannot go backwards.
        start = min(map(stems.index, given_in.values())) if pipeline.config.crf else stems.index(next(iter(clip.masks)))
        stems = stems[start:]
        for object_id, stem in given_in.items():
            size = read_image(clip.frames[stem]).shape
            mask = clip.ground_truth(stem, size) if unscored else clip.object_ids(stem, size) == object_id
            prompts.append(Truth(stems.index(stem), object_id, mask))
    elif ground_truth.given_in and not ground_truth.scoring.matches_objects:
        raise MovosError("This benchmark scores each object, so they must be given. Add tracker=mask.")
    elif shard.user != UserConfig():
        raise MovosError("This method takes no prompts, so user= would have no effect. Add tracker=mask.")

    def read(index: int) -> Frame:
        flow = flows.image(clip, stems[index]) if needs_flow and len(clip.frames) > 1 else None
        return Frame(read_image(clip.frames[stems[index]]), index, stems[index], flow=flow)

    def frames_from(start: int) -> Iterator[Frame]:
        return ordered_map(read, range(start, len(stems)), 1 if prompts else pipeline.runtime.workers)

    timeline = Timeline(FrameStore(Source(frames_from(0), frames_from=frames_from, has_flow=True)), pipeline)
    # A later annotation must not change the frames before it.
    timeline.tracks_backwards = not ground_truth.scoring.late_objects
    give_objects(timeline, prompts, shard.user, keeps_ids=not unscored)
    return timeline, stems, unscored


def _first_with_object(clip: Clip) -> str:
    for stem, path in clip.masks.items():
        if clip.mask_reader(path).any():
            return stem
    raise MovosError(f"Every mask of {clip.name} is empty, so there is nothing to track. Remove the sequence.")


def score_shard(shard: Shard, pipeline: Pipeline, mask_folder: Path | None) -> Outcome:
    """Every rank must call this, and each gets the whole outcome."""
    ground_truths = {clip.name: _checked_ground_truth(clip, shard.scoring) for clip in shard.clips}
    # A rank that finishes early may wait for hours, and the usual group gives up after half of one. Making a group
    # is itself a collective, so that comes before the work.
    is_shared = torch.distributed.is_available() and torch.distributed.is_initialized()
    patient: Any = torch.distributed.new_group(backend="gloo", timeout=timedelta(days=365)) if is_shared else None
    records = {
        clip.name: _score_clip(clip, ground_truths[clip.name], shard, pipeline, mask_folder)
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


def _score_clip(
    clip: Clip, ground_truth: GroundTruth, shard: Shard, pipeline: Pipeline, mask_folder: Path | None
) -> ClipRecord:
    record, start = ClipRecord(), time.perf_counter()
    positions = {stem: position for position, stem in enumerate(clip.frames)}
    middle = list(clip.masks)[len(clip.masks) // 2]
    read_ground_truth = clip.object_ids if ground_truth.given_in else clip.ground_truth
    timeline, stems, unscored = _open_clip(pipeline, shard, clip, ground_truth)

    def annotated_frames(is_last_round: bool) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        for result in timeline.propagate(keep=not is_last_round):
            stem = result.name
            if is_last_round:
                record.note(positions[stem], result)
            if is_last_round and stem == middle:
                record.overlay = limit_side(result.render("overlay"), 480)
            if is_last_round and mask_folder and stem in clip.masks:
                write_result(mask_folder / clip.name / f"{stem}.png", result)
            if stem in clip.masks and stem != unscored:
                yield stem, result.labels, read_ground_truth(stem, result.mask.shape)

    for _ in range(shard.user.rounds):
        record.earlier_rounds.append(scores := ground_truth.score(annotated_frames(False)))
        for object_id, name in zip(sorted(ground_truth.given_in) or [1], ground_truth.names(), strict=True):
            if name in scores:
                *_, stem = min(scores[name], key=lambda frame: frame[0] + frame[1])
                shown = timeline.mask_of(object_id, index := stems.index(stem))
                truth = Truth(index, object_id, read_ground_truth(stem, shown.shape) == object_id)
                click_on_errors(timeline, truth, shown, shard.user.clicks)
    record.scores = ground_truth.score(annotated_frames(True))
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
