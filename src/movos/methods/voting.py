"""The `fast` preset: the network says what the object is on keyframes, and a tracker carries it between them.

The network's mask on one frame may lack the object or show another. So nearby keyframes vote, each with its own mask
tracked into the current one. It takes a majority to add a region to the track, and nearly all votes to remove one.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import cv2
import numpy as np

from movos.config import TrackerConfig
from movos.imaging import bounding_box, limit_side, resize, sigmoid, to_logits
from movos.io.frame_store import Spool
from movos.methods.shots import in_shots
from movos.metrics.measures import expected_iou
from movos.tracking.propagation import Crop, Keyframe, ObjectMask, Propagation, is_cut_off, merge_masks, union
from movos.tracking.tracker import Memory, MemoryBank, Prediction, Tracker, best_prediction
from movos.types import Frame, SegmentedFrame

Network = Callable[[Frame], SegmentedFrame]
# Votes are counted on maps of this shape.
_SHAPE = (288, 288)
# A less confident mask is scattered patches, and abstains.
_LEAST_CONFIDENCE = 0.7
# The shares of the votes that keep a region in the track, that make it worth a look, and that add it.
_KEEP, _CONSIDER, _ADD = 0.1, 0.25, 0.5
# A disagreement that this disc does not fit into is about an edge, and not about a region.
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))


def track_by_vote(
    frames: Iterable[Frame], network: Network, tracker: Tracker, config: TrackerConfig, reads_ahead: bool
) -> Iterator[SegmentedFrame]:
    """Each shot starts afresh. Without `reads_ahead`, only earlier keyframes vote, and no frame has to wait."""
    config = config if reads_ahead else replace(config, voters_ahead=0)
    for _, shot in groupby(in_shots(frames), lambda pair: pair[0]):
        track = _Track(tracker, config.margin)
        for frame, voters in _with_voters((frame for _, frame in shot), network, tracker, config):
            yield track.step(frame, voters)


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
        return sigmoid(resize(best_prediction(predictions).logits, _SHAPE))


def _with_voters(
    frames: Iterable[Frame], network: Network, tracker: Tracker, config: TrackerConfig
) -> Iterator[tuple[Frame, Sequence[Voter]]]:
    """One shot's frames, each with the keyframes around it. A keyframe comes as the network's result."""
    voters: deque[Voter] = deque(maxlen=config.voters_behind + 1 + config.voters_ahead)
    waiting: deque[Callable[[], Any]] = deque()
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
            yield waiting.popleft()(), voters
    while waiting:
        yield waiting.popleft()(), voters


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

    def step(self, frame: Frame, voters: Sequence[Voter]) -> SegmentedFrame:
        is_keyframe = isinstance(frame, SegmentedFrame)
        if isinstance(frame, SegmentedFrame):
            self.selection = {"confidence": frame.confidence, "selected": frame.selected}
            if len(voters) == 1 and self.propagation is None:
                return frame

        voting = sorted((each for each in voters if not each.abstains), key=lambda each: abs(each.frame - frame.index))
        has_quorum = len(voting) >= min(2, len(voters))
        is_new = self.propagation is None
        if self.propagation is None and has_quorum:
            self.propagation = Propagation(self.tracker, self.margin, [Keyframe(1, voting[0].memory, voting[0].box)])

        masks: list[ObjectMask] = []
        if self.propagation and is_keyframe and has_quorum:
            masks = self._vote(self.propagation, frame, voting, is_new)
        elif self.propagation:
            masks = self.propagation.step(frame)
        return replace(merge_masks(frame, masks, has_ids=False), **self.selection)

    def _vote(self, propagation: Propagation, frame: Frame, voting: Sequence[Voter], is_new: bool) -> list[ObjectMask]:
        own = voting[0] if voting[0].frame == frame.index else None
        own_box = own.box if own else None
        crop = self._crop(frame, own, own_box if is_new else propagation.expected_box())
        share = _share_of_votes(frame, crop, voting)
        if is_new and own and not (share > _ADD).any():
            # The first keyframe shows something else than the others do.
            crop = self._crop(frame, None, None)
            share = _share_of_votes(frame, crop, voting)

        masks = propagation.step(frame, partial(_settled_prediction, share, is_new), crop)
        if (box := masks[0].box()) is not None:
            self.references.appendleft(Keyframe(1, propagation.banks[1].recent[0], box))
            propagation.use(list(self.references))
        return masks

    def _crop(self, frame: Frame, own: Voter | None, expected: np.ndarray | None) -> Crop:
        """Around both the track and the network's mask. The keyframe's own crop mostly serves, which saves a pass."""
        if own and own.box is not None and expected is not None:
            if not is_cut_off(expected, own.crop.region, frame.image.shape):
                return own.crop
            expected = union([expected, own.box])
        return Crop.around(expected, frame.image, self.tracker, self.margin)


def _share_of_votes(frame: Frame, crop: Crop, voting: Sequence[Voter]) -> np.ndarray:
    """The frame's own mask has the truest edges, so it counts for more, but never for a majority."""
    weights = [max(1, len(voting) / 3) if each.frame == frame.index else 1 for each in voting]
    return np.average([each.vote(frame, crop) for each in voting], axis=0, weights=weights).astype(np.float32)


def _settled_prediction(share: np.ndarray, is_new: bool, predictions: Sequence[Prediction]) -> Prediction:
    prediction = best_prediction(predictions)
    tracked = share if is_new else sigmoid(resize(prediction.logits, _SHAPE))
    return replace(prediction, logits=to_logits(settled(tracked, share)))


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
