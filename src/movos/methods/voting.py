"""The `fast` preset: the network says what the object is on keyframes, and a tracker carries it between them.

The network's mask on one frame may lack the object or show another. So nearby keyframes vote, each with its own mask
tracked into the current one. It takes a majority to add a region to the track, and nearly all votes to remove one.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any, NamedTuple

import cv2
import numpy as np

from movos.config import TrackerConfig
from movos.imaging import Region, bounding_box, expected_iou, limit_side, region_within, resize, sigmoid, to_logits
from movos.io.frame_store import Spool
from movos.metrics.measures import region_similarity
from movos.parallel import ordered_map
from movos.tracking.identity import is_lost
from movos.tracking.propagation import Crop, Keyframe, Propagation, merge_masks, search_region, union
from movos.tracking.shots import in_shots
from movos.tracking.tracker import Memory, MemoryBank, Prediction, Tracker, best_prediction
from movos.types import Frame, ObjectMask, SegmentedFrame

Network = Callable[[Frame], SegmentedFrame]
# Votes are counted on maps of this shape.
_SHAPE = (288, 288)
# A less confident mask is scattered patches, and abstains.
_LEAST_CONFIDENCE = 0.7
# The shares of the votes that keep a region in the track, that make it worth a look, and that add it.
_KEEP, _CONSIDER, _ADD = 0.1, 0.25, 0.5
_SAME_OBJECT, _SURE = 0.8, 0.95
# A disagreement that this disc does not fit into is about an edge, and not about a region.
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))


def track_by_vote(
    frames: Iterable[Frame], network: Network, tracker: Tracker, config: TrackerConfig, is_live: bool, workers: int = 1
) -> Iterator[SegmentedFrame]:
    """Each shot starts afresh. If the frames come live, only earlier keyframes vote, and no frame has to wait."""
    config = replace(config, voters_behind=config.voters_live, voters_ahead=0) if is_live else config
    for _, shot in groupby(in_shots(frames), lambda pair: pair[0]):
        track = _Track(tracker, config.margin)
        steps = _with_voters((frame for _, frame in shot), network, tracker, config)
        if not is_live:
            # Encoding takes most of the time, so each frame's starts while the one before is still being tracked.
            steps = ordered_map(track.encode, map(track.plan, steps), min(workers, 2), ahead=1)
        yield from map(track.step, steps)


class _Step(NamedTuple):
    """A keyframe's `frame` is the network's result. `region` and `crop` are a guess, made one frame early."""

    frame: Frame
    voters: Sequence["Voter"]
    region: Region | None = None
    crop: Crop | None = None


class Voter:
    """A keyframe with the network's mask. The tracker encodes it only when that is needed, so never a lone image."""

    def __init__(self, result: SegmentedFrame, load: Callable[[], Any], tracker: Tracker, margin: float) -> None:
        self.frame, self.box = result.index, bounding_box(result.logits > 0)
        self.abstains = expected_iou(sigmoid(limit_side(result.logits, 432))[None, None]).item() < _LEAST_CONFIDENCE
        self._load, self._tracker, self._margin = load, tracker, margin

    @cached_property
    def crop(self) -> Crop:
        return Crop.around(self.box, self._load().image, self._tracker, self._margin)

    @cached_property
    def memory(self) -> Memory:
        mask = self._load().logits[self.crop.region] > 0
        return Memory(self.frame, self._tracker.memorise_mask(self.crop.features, mask))

    def vote(self, frame: Frame, crop: Crop) -> np.ndarray:
        """The probability of its object in a crop of some frame."""
        if isinstance(frame, SegmentedFrame) and frame.index == self.frame:
            return sigmoid(resize(frame.logits[crop.region], _SHAPE))
        predictions = self._tracker.predict(crop.features, MemoryBank([self.memory], history=0), frame.index)
        probability = sigmoid(resize(best_prediction(predictions).logits, _SHAPE))
        return _without_look_alikes(probability, region_within(self.crop.region, crop.region, _SHAPE))


def _without_look_alikes(probability: np.ndarray, seen: Region) -> np.ndarray:
    """A memory has `seen` only its own crop, so it cannot tell its object from a like one beyond that.

    If anything is found there, that alone counts. Otherwise the object has moved away, and may be anywhere.
    """
    _, patches = cv2.connectedComponents((probability > 0.5).view(np.uint8))
    own = np.unique(patches[seen][patches[seen] > 0])
    is_look_alike = (patches > 0) & ~np.isin(patches, own) if len(own) else np.zeros(_SHAPE, bool)
    return np.where(cv2.dilate(is_look_alike.view(np.uint8), _DISC), np.float32(0), probability)


def _with_voters(frames: Iterable[Frame], network: Network, tracker: Tracker, config: TrackerConfig) -> Iterator[_Step]:
    """One shot's frames, each with the keyframes around it."""
    voters: deque[Voter] = deque(maxlen=config.voters_behind + 1 + config.voters_ahead)
    waiting: deque[Callable[[], Any]] = deque()

    def next_step() -> _Step:
        frame = waiting.popleft()()
        return _Step(
            frame, [each for each in voters if (frame.index - each.frame) // config.every <= config.voters_behind]
        )

    for position, frame in enumerate(frames):
        is_keyframe = position % config.every == 0
        if is_keyframe:
            # A spool for each stretch, so that the disk is given back as the video goes on.
            frame, spool = network(frame), Spool()
        # A shot's first frame may be its only one.
        waiting.append(_kept(frame, spool if config.voters_ahead and position else None))
        if is_keyframe:
            voters.append(Voter(frame, waiting[-1], tracker, config.margin))  # type: ignore[arg-type]
        if len(waiting) > config.voters_ahead * config.every:
            yield next_step()
    while waiting:
        yield next_step()


def _kept(frame: Frame, spool: Spool | None) -> Callable[[], Any]:
    """Gives the frame back later, from the spool or else from memory."""
    if spool is None:
        return lambda: frame
    spool[frame.index] = replace(frame, flow_fields={})
    return partial(spool.__getitem__, frame.index)


class _Track:
    """The main object of one shot. Its references are the latest keyframes, as the votes have settled them."""

    def __init__(self, tracker: Tracker, margin: float) -> None:
        self.tracker, self.margin = tracker, margin
        self.propagation: Propagation | None = None
        self.references: deque[Keyframe] = deque(maxlen=tracker.references)
        self.selection: dict[str, Any] = {}
        # The frame in which the object was lost, until a vote has found it again.
        self.lost_at: int | None = None
        self.box: np.ndarray | None = None

    def plan(self, step: _Step) -> _Step:
        if self.propagation is None or isinstance(step.frame, SegmentedFrame):
            return step
        box = self.propagation.expected_box(steps=2)
        return step._replace(region=search_region(box, step.frame.image.shape, self.margin))

    def encode(self, step: _Step) -> _Step:
        if step.region is None:
            return step
        return step._replace(crop=Crop(step.region, self.tracker.encode_ahead(step.frame.image[step.region])))

    def step(self, step: _Step) -> SegmentedFrame:
        frame, voters, _, crop = step
        if isinstance(frame, SegmentedFrame):
            self.selection = {"confidence": frame.confidence, "selected": frame.selected}
            if len(voters) == 1 and self.propagation is None and self.lost_at is None:
                return frame
        if self.lost_at is not None:
            # What the tracker finds after a loss may be a stray, which the keyframes from before would vouch for.
            voters = [each for each in voters if each.frame >= self.lost_at]
            if voters and all(each.abstains for each in voters):
                self.propagation = None

        voting = sorted((each for each in voters if not each.abstains), key=lambda each: abs(each.frame - frame.index))
        has_quorum = bool(voting) and len(voting) >= min(2, len(voters))
        masks: list[ObjectMask] = []
        if self.propagation is None:
            masks = self._start(frame, voting) if has_quorum else []
        elif has_quorum and isinstance(frame, SegmentedFrame):
            crop = self._crop(frame, voting[0], self.propagation.expected_box())
            masks = self._settle(
                self.propagation, frame, crop, partial(settled, share=_share_of_votes(frame, crop, voting))
            )
        else:
            serves = crop and crop.serves(self.propagation.expected_box(), frame.image.shape, self.margin)
            masks = [self.propagation.step(frame, crop=crop if serves else None)]
        previous, self.box = self.box, masks[0].box() if masks else None
        if masks and self.lost_at is None and is_lost(previous, self.box):
            self.lost_at = frame.index
        return replace(merge_masks(frame, masks, has_ids=False), **self.selection)

    def _start(self, frame: Frame, voting: Sequence[Voter]) -> list[ObjectMask]:
        """Starts the track on a keyframe's own mask, unless the majority names another object or nothing backs it."""
        nearest, *others = voting
        # Between keyframes, an object may be entering anywhere.
        is_near = abs(nearest.frame - frame.index) <= 1
        crop = self._crop(
            frame, nearest, union([each.box for each in voting if each.box is not None]) if is_near else None
        )
        votes = [each.vote(frame, crop) for each in voting]
        share = np.mean(votes, axis=0)
        probability = settled(share * (share > _ADD), share) if _has_majority(share) else np.zeros_like(share)

        majority, own = probability > 0.5, votes[0] > 0.5
        is_outvoted = np.count_nonzero(majority & ~own) > np.count_nonzero(majority & own)
        if nearest.frame == frame.index and others and not is_outvoted:
            # Distant keyframes may fail to find a small object, or parts of it, so one vote is enough to keep those.
            crop = nearest.crop
            first, backing = nearest.vote(frame, crop), _share_of_votes(frame, crop, others)
            probability = settled(_without_doubtful_parts(first, backing) if majority.any() else first, backing)
        if not (probability > 0.5).any():
            return []
        self.references.clear()
        self.propagation = Propagation(self.tracker, self.margin, [Keyframe(nearest.memory, nearest.box)])
        return self._settle(self.propagation, frame, crop, lambda _: probability)

    def _settle(
        self, propagation: Propagation, frame: Frame, crop: Crop, decide: Callable[[np.ndarray], np.ndarray]
    ) -> list[ObjectMask]:
        """A step whose probabilities are what `decide` makes of the tracker's. The frame becomes a reference."""
        own_region = search_region(propagation.expected_box(), frame.image.shape, self.margin)

        def choose(predictions: Sequence[Prediction]) -> Prediction:
            prediction = best_prediction(predictions)
            tracked = sigmoid(resize(prediction.logits, _SHAPE))
            tracked = _without_look_alikes(tracked, region_within(own_region, crop.region, _SHAPE))
            decided = decide(tracked)
            if region_similarity(tracked > 0.5, decided > 0.5) < _SAME_OBJECT:
                self.references.clear()  # They would undo the correction.
            return replace(prediction, logits=to_logits(decided))

        mask = propagation.step(frame, choose, crop, may_widen=False)
        # The tracker may have kept a doubtful frame out of its memory.
        memory = next((each for each in propagation.bank.recent if each.frame == frame.index), None)
        if memory and (box := mask.box()) is not None:
            self.references.appendleft(Keyframe(memory, box))
            propagation.use(list(self.references))
            self.lost_at = None
        return [mask]

    def _crop(self, frame: Frame, nearest: Voter, expected: np.ndarray | None) -> Crop:
        """Around both the track and the network's mask. The keyframe's own crop mostly serves, which saves a pass."""
        if nearest.frame == frame.index and nearest.box is not None and expected is not None:
            expected = union([expected, nearest.box])
            if nearest.crop.serves(expected, frame.image.shape, self.margin):
                return nearest.crop
        return Crop.around(expected, frame.image, self.tracker, self.margin)


def _share_of_votes(frame: Frame, crop: Crop, voting: Sequence[Voter]) -> np.ndarray:
    """The frame's own mask has the truest edges, so it counts for more, but never for a majority."""
    weights = [max(1, len(voting) / 3) if each.frame == frame.index else 1 for each in voting]
    return np.average([each.vote(frame, crop) for each in voting], axis=0, weights=weights).astype(np.float32)


def _without_doubtful_parts(own: np.ndarray, backing: np.ndarray) -> np.ndarray:
    """Where the network is unsure and the other keyframes disagree, its mask is a ragged part of something else."""
    kept = own.copy()
    for region, surroundings in _regions((own > 0.5) & (backing <= _ADD)):
        if own[region].mean() < _SURE:
            kept[surroundings] = np.minimum(own, backing)[surroundings]
    return kept


def _has_majority(share: np.ndarray) -> bool:
    """Whether a region wins the vote, and not just a few specks of one."""
    return bool(np.count_nonzero(share > _ADD) > np.count_nonzero(share > _CONSIDER) / 10)


def settled(tracked: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Probabilities from those of the track and the `share` of the votes. Edges are averaged, and regions decided."""
    probability = (tracked + share) / 2
    for region, surroundings in _regions((tracked > 0.5) & (share <= 0.5)):
        winner = np.maximum if share[region].mean() > _KEEP else np.minimum
        probability[surroundings] = winner(tracked, share)[surroundings]
    for region, surroundings in _regions((tracked <= 0.5) & (share > _CONSIDER)):
        support = np.median(share[region])
        # Scaled, so that the region's edge lies where half of those who voted for it see it.
        decided = np.maximum(tracked, share / support) if support > _ADD else tracked
        probability[surroundings] = decided[surroundings]
    return probability


def _regions(mask: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The thick connected parts of a bool mask, each by itself and with its surroundings."""
    count, labels = cv2.connectedComponents(cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _DISC))
    for label in range(1, count):
        region = labels == label
        yield region, cv2.dilate(region.view(np.uint8), _DISC) > 0
