"""Keyframe selection, which makes a network's masks into prompts for a tracker. This is the `best` preset.

The network's most confident mask can be of the wrong object, but most of its temporally consistent masks are not.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, permutations
from typing import NamedTuple

import cv2
import numpy as np

from movos.config import TrackerConfig
from movos.flow.estimators import Dis
from movos.flow.fields import resize_flow, warp
from movos.imaging import bounding_box, expected_iou, limit_side, sigmoid, to_frame, whole
from movos.io.frame_store import FrameStore, Spool
from movos.metrics.measures import region_similarity
from movos.tracking.propagation import Crop, Keyframe, Propagation, merge_masks
from movos.tracking.shots import Glance, histogram, intersection
from movos.tracking.tracker import Memory, MemoryBank, Tracker, best_prediction
from movos.types import Frame, SegmentedFrame

# Tracked into each other's frames, two candidates show one object above the first IoU, and two below the second.
_SAME_OBJECT, _OTHER_OBJECT = 0.8, 0.1
_LONGEST_SIDE = 432
# The default network's own flow, so that it is not computed again.
_FLOW = Dis(longest_side=512)
# Set on DAVIS train at 1 to 4 frames a second. Where flow loses the object there, the warped frames differ on it by
# tens of levels. The median ratio of its areas is 0.8, and its colours overlap 0.46 more than with the background.
_FAILED_FLOW, _LEAST_AREA_RATIO, _LEAST_LEAD = 15, 0.15, 0.1


def track_main_object(
    frames: FrameStore, results: Iterable[SegmentedFrame], tracker: Tracker, config: TrackerConfig
) -> Iterator[SegmentedFrame]:
    """From the network's `results` on these frames. Each shot is solved a window of frames at a time."""
    selected: list[Candidate] = []
    forward: Propagation | None = None
    for (shot_start, window_start), window in groupby(_compared(results, config.window), lambda each: each.window):
        logits, confidences, agreements = Spool(), [], []
        for each in window:
            frames.hold(each.result)
            logits[each.result.index] = each.result.logits.astype(np.float16)
            confidences.append(each.confidence)
            agreements.append(each.agreement)
        scores = consistency_scores(confidences, agreements[1:], config.least_trust)

        # The last window's keyframes are candidates again, which keeps the same object through a shot.
        carried = selected[: tracker.references] if window_start > shot_start else []
        # A short last window takes fewer new candidates, and the carried keyframes get the remaining weight.
        fullness = len(scores) / config.window
        count = math.ceil(config.candidates * fullness) if carried else config.candidates
        fresh = []
        for offset in most_consistent(scores, count, config.least_trust):
            frame, own_logits = frames[window_start + offset], logits[window_start + offset]
            fresh.append(Candidate.of(frame, own_logits.astype(np.float32), scores[offset], tracker, config))
        votes = np.array([1 - fullness] * len(carried) + [1] * len(fresh))
        selected = select_keyframes(carried + fresh, votes, tracker, config.vote)

        # Both passes start at the main keyframe. If an earlier window holds it, the forward pass goes on.
        keyframes, backward_masks = [each.keyframe() for each in selected], Spool()
        origin = keyframes[0].memory.frame if keyframes else window_start
        if not keyframes:
            forward = None
        elif origin >= window_start or forward is None:
            forward, backward = (Propagation(tracker, config.margin, keyframes) for _ in range(2))
            for index in reversed(range(window_start, origin)):
                backward_masks[index] = backward.step(frames[index])
        else:
            forward.use(keyframes)
        for frame in frames.read(window_start, window_start + len(scores)):
            masks = [backward_masks[frame.index] if frame.index < origin else forward.step(frame)] if forward else []
            yield merge_masks(frame, masks, has_ids=False)
        frames.release()


class Agreement(NamedTuple):
    """The IoU of two neighbouring frames' masks after warping. Where flow fails, their colours are compared too."""

    warped_iou: float = 1.0
    is_aligned: bool = True
    colour_similarity: float = 0.0


class Thumbnail:
    """A result at a low resolution."""

    def __init__(self, result: SegmentedFrame) -> None:
        self.frame = result.without_masks()
        self.image = limit_side(result.image, _LONGEST_SIDE)
        self.glance = Glance(result.image)
        self.foreground = sigmoid(limit_side(result.logits, _LONGEST_SIDE))
        self.mask = self.foreground > 0.5
        self.confidence: float = expected_iou(self.foreground[None, None]).item()


def agreement_between(first: Thumbnail, second: Thumbnail) -> Agreement:
    flow = resize_flow(_FLOW.between(first.frame, second.frame), first.mask.shape)
    warped_iou = region_similarity(warp(second.foreground, flow) > 0.5, first.mask)
    warping_error = cv2.absdiff(warp(second.image, flow), first.image)
    error_on_masks = np.mean(cv2.mean(warping_error, (first.mask | second.mask).view(np.uint8))[:3])
    if error_on_masks <= _FAILED_FLOW:
        return Agreement(warped_iou)
    return Agreement(warped_iou, False, _colour_similarity(first, second))


def flow_consistency(confidences: Sequence[float], warped_ious: Sequence[float]) -> np.ndarray:
    """Each frame's confidence, times how well the five frames around it agree with their neighbours."""
    around = np.pad(warped_ious or [1.0], 1, mode="edge")[: len(confidences) + 1]
    with_both_neighbours = np.minimum(around[:-1], around[1:])
    smoothed = np.convolve(np.pad(with_both_neighbours, 2, mode="edge"), np.full(5, 1 / 5), mode="valid")
    return np.array(confidences) * smoothed


def consistency_scores(confidences: Sequence[float], agreements: Sequence[Agreement], threshold: float) -> np.ndarray:
    """`flow_consistency`, unless failed flow is what keeps most frames below the threshold, as in a time lapse.

    Then similar colours in either neighbour count too, since an object may cross the image in two such frames.
    """
    if len(agreements) == 1 and not agreements[0].is_aligned:
        # Neither of two frames can speak against the other, so each counts as a lone image does.
        return np.array(confidences)
    by_flow = flow_consistency(confidences, [each.warped_iou for each in agreements])
    similarities = np.pad([each.colour_similarity for each in agreements], 1)
    by_colour = np.array(confidences) * np.maximum(similarities[:-1], similarities[1:])
    by_either = np.maximum(by_flow, by_colour)
    return by_either if (by_either > threshold).sum() >= 2 * (by_flow > threshold).sum() else by_flow


def _colour_similarity(first: Thumbnail, second: Thumbnail) -> float:
    """0 unless the two masks could show one thing that stands out from its background."""
    smaller, larger = sorted([first.mask.sum(), second.mask.sum()])
    if smaller <= _LEAST_AREA_RATIO * larger:
        return 0.0
    first_object, first_background = histogram(first.image, first.mask), histogram(first.image, ~first.mask)
    second_object, second_background = histogram(second.image, second.mask), histogram(second.image, ~second.mask)
    similarity = intersection(first_object, second_object)
    to_background = max(intersection(first_object, second_background), intersection(second_object, first_background))
    return similarity if similarity > to_background + _LEAST_LEAD else 0.0


class _Compared(NamedTuple):
    """`window` is the first index of the frame's shot, and of its window. `agreement` is with the frame before."""

    result: SegmentedFrame
    window: tuple[int, int]
    confidence: float
    agreement: Agreement


def _compared(results: Iterable[SegmentedFrame], window: int) -> Iterator[_Compared]:
    previous, shot_start = None, 0
    for result in results:
        thumbnail = Thumbnail(result)
        if previous is None or previous.glance.is_cut_to(thumbnail.glance):
            shot_start, agreement = result.index, Agreement()
        else:
            agreement = agreement_between(previous, thumbnail)
        window_start = result.index - (result.index - shot_start) % window
        yield _Compared(result, (shot_start, window_start), thumbnail.confidence, agreement)
        previous = thumbnail


def most_consistent(scores: np.ndarray, count: int, threshold: float) -> list[int]:
    """The best frame in each of `count` equal stretches, so that candidates are spread over time."""
    stretches = np.array_split(np.arange(len(scores)), min(count, len(scores)))
    best = [int(stretch[scores[stretch].argmax()]) for stretch in stretches]
    return [index for index in best if scores[index] > threshold]


class _Reference(NamedTuple):
    """An object in one crop. `mask` covers the crop's region."""

    crop: Crop
    mask: np.ndarray
    memory: Memory

    def tracked_from(self, other: "_Reference", tracker: Tracker) -> np.ndarray:
        """The mask that the tracker gives here, knowing only the other reference."""
        predictions = tracker.predict(self.crop.features, MemoryBank([other.memory], history=0), self.memory.frame)
        return to_frame(best_prediction(predictions).logits, self.mask.shape) > 0


@dataclass(frozen=True, eq=False)
class Candidate:
    """A frame that may become a keyframe, with its object in a `close` crop and in the whole, `wide` frame."""

    score: float
    box: np.ndarray | None
    close: _Reference
    wide: _Reference

    @classmethod
    def of(cls, frame: Frame, logits: np.ndarray, score: float, tracker: Tracker, config: TrackerConfig) -> "Candidate":
        def reference(crop: Crop) -> _Reference:
            memory = Memory(frame.index, tracker.memorise_mask(crop.features, mask[crop.region]))
            return _Reference(crop, mask[crop.region], memory)

        box = bounding_box(logits > 0)
        crop = Crop.around(box, frame.image, tracker, config.margin)
        rough = logits[crop.region]
        refined = tracker.refine(crop.features, rough) if config.redraw else rough
        mask = np.zeros(logits.shape, bool)
        mask[crop.region] = to_frame(refined, rough.shape) > 0

        close = reference(crop)
        if crop.region == whole(mask.shape):
            return cls(score, box, close, close)
        return cls(score, box, close, reference(Crop.around(None, frame.image, tracker, config.margin)))

    def keyframe(self) -> Keyframe:
        return Keyframe(self.close.memory, self.box, self.close.crop)

    def overlap_with(self, other: "Candidate", tracker: Tracker) -> float:
        """The IoU of this candidate's mask with the other's object, tracked into this frame."""
        overlap = region_similarity(self.close.tracked_from(other.close, tracker), self.close.mask)
        if overlap > _OTHER_OBJECT and self.wide is not self.close:
            # In a close crop the tracker settles for a look-alike, if the object itself is outside it.
            found = self.wide.tracked_from(other.wide, tracker)
            if found.any() and region_similarity(found, self.wide.mask) < _OTHER_OBJECT:
                return 0.0
        return overlap


def select_keyframes(
    candidates: Sequence[Candidate], votes: np.ndarray, tracker: Tracker, cross_check: bool
) -> list[Candidate]:
    """The candidate that the others support most, and then those that show the same object, best supported first.

    `votes` weigh each candidate's support for the others, beside its consistency score.
    """
    if not candidates:
        return []
    overlaps = np.eye(len(candidates))
    if cross_check:
        for source, target in permutations(range(len(candidates)), 2):
            overlaps[source, target] = candidates[target].overlap_with(candidates[source], tracker)

    scores = np.array([each.score for each in candidates])
    both_ways = overlaps + overlaps.T
    support = both_ways @ (votes * scores)
    best, *others = np.argsort(-scores * support, kind="stable")
    agreeing = [each for each in others if min(overlaps[best, each], overlaps[each, best]) > _SAME_OBJECT]
    return [candidates[each] for each in (best, *agreeing)]
