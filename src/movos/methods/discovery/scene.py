"""Keyframes propose objects, the tracker carries them, and later keyframes must agree before one gets an id.

The design follows DEVA (Cheng et al., 2023). The network proposes what is salient, and runs once more on close-ups of
whatever else moves. Results are held back for a while, so that an object is also masked before it was found.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby, zip_longest

import cv2
import numpy as np

from movos.config import TrackerConfig
from movos.flow.estimators import FlowEstimator
from movos.imaging import Region, corners_of, region_around, whole
from movos.io.frame_store import Spool
from movos.methods.discovery.change import Change, restless_part
from movos.methods.discovery.proposals import share_out
from movos.methods.discovery.regions import shared_regions
from movos.methods.discovery.tracks import Register, Sighting, Track, colours_of
from movos.methods.voting import Network
from movos.metrics.measures import region_similarity
from movos.parallel import in_batches
from movos.tracking.identity import is_lost
from movos.tracking.propagation import Crop, Crops, Propagation, is_cut_off, merge_masks
from movos.tracking.shots import between_cuts, intersection
from movos.tracking.tracker import Tracker
from movos.types import Frame, ObjectMask, SegmentedFrame

_MOST_OBJECTS = 200
# In keyframes: how long a trial lasts, how many must back a salient object, and how many are held back.
_TRIAL, _SUPPORT, _HELD = 4, 3, 8
# What is not salient must travel this share of its size, which swaying trees and fidgeting onlookers do not.
_TRAVEL = 0.5
# A keyframe also backs a far and slow thing if this share of it has changed, and it creeps on by this much each time.
_UNDER_WAY, _CREEP = 0.45, 0.02
# The share of an object's pixels that change if it moves. In a close-up, the network takes scenery for one too.
_MOVING, _MOVING_IN_CLOSE_UP = 0.02, 0.3
_LEAST_CONFIDENCE, _SURE, _AS_GOOD = 0.7, 0.85, 0.85
# How many changed patches a keyframe looks at, and for how many keyframes a place where one came to nothing is left.
_LOOKS, _REST = 2, 4
# Once in so many keyframes, an object is searched for another that moves in front of it.
_GUEST_REST = 2
# An object is at least so many times the size of a part that hangs on it.
_OWNER = 3


@dataclass(frozen=True)
class Discovery:
    """It holds no state of a video. `config.every` is the distance between keyframes."""

    network: Network
    flow: FlowEstimator
    tracker: Tracker
    config: TrackerConfig

    def stream(self, frames: Iterable[Frame]) -> Iterator[SegmentedFrame]:
        register = Register()
        for _, shot in groupby(between_cuts(frames), lambda pair: pair[0]):
            register.forget()
            yield from _Shot(self, register).stream(frame for _, frame in shot)

    def salient_in(
        self, frame: Frame, following: Frame | None, box: np.ndarray | None = None, room: float = 1.6
    ) -> ObjectMask:
        """The network's mask of a frame, or of a close-up of `room` times a box, where a tiny thing is salient."""
        region = whole(frame.image.shape)
        if box is not None:
            extent = np.full(2, room * (box[2:] - box[:2]).max() + 8)
            region = region_around((box[:2] + box[2:]) / 2, extent, frame.image.shape)
        flow = frame.flow if box is None else None
        if flow is None and following:
            flow = self.flow.image(*(np.ascontiguousarray(each.image[region]) for each in (frame, following)))
        result = self.network(Frame(frame.image[region], flow=flow))
        return ObjectMask(0, region, result.logits, result.object_confidence.get(1, 0.0))


@dataclass
class _Held:
    """A frame that waits on disk, with the masks that it has so far."""

    load: Callable[[], Frame]
    masks: dict[Track, ObjectMask] = field(default_factory=dict)


class _Shot:
    def __init__(self, discovery: Discovery, register: Register) -> None:
        self.discovery, self.register = discovery, register
        self.tracker, self.margin = discovery.tracker, discovery.config.margin
        self.tracks: list[Track] = []
        self.held: deque[_Held] = deque()
        # The boxes that came to nothing, for each of the latest keyframes.
        self.in_vain: deque[list[np.ndarray]] = deque(maxlen=_REST)

    def stream(self, frames: Iterable[Frame]) -> Iterator[SegmentedFrame]:
        every, earlier = self.discovery.config.every, None
        stretches = in_batches(frames, every)
        stretch = next(stretches)
        for upcoming in chain(stretches, [[]]):
            later, spool = [*stretch[1:], *upcoming[:1]], Spool()
            for frame in stretch:
                crops = Crops(frame, self.tracker)
                self._step(crops)
                if frame is stretch[0]:
                    neighbours = [each.image for each in (earlier, *later[-1:]) if each]
                    self._revise(crops, later[0] if later else None, neighbours)
                spool[frame.index] = replace(frame, flow=None, flow_fields={})
                self.held.append(
                    _Held(partial(spool.__getitem__, frame.index), {each: each.mask for each in self.tracks})
                )
            self._judge(is_last=not upcoming)
            while len(self.held) > (_HELD * every if upcoming else 0):
                yield _result(self.held.popleft())
            earlier, stretch = stretch[0], upcoming

    def _step(self, crops: Crops) -> None:
        propagations = [each.propagation for each in self.tracks]
        regions = self._regions([each.expected_box() for each in propagations], crops.frame)
        masks = Propagation.step_together(propagations, crops, regions)
        for track, mask, region in zip(self.tracks, masks, regions, strict=True):
            track.region = region
            track.note(mask, crops.frame)
        # One that is hidden is looked for a little longer.
        for track in [each for each in self.tracks if not each.is_visible]:
            if track.seen.is_at_edge or crops.frame.time - track.seen.time > 0.5:
                self._end(track)

    def _regions(self, boxes: Sequence[np.ndarray | None], frame: Frame) -> list[Region]:
        """For the boxes of all tracks, and then of any new objects."""
        earlier = [each.region for each in self.tracks] + [None] * (len(boxes) - len(self.tracks))
        return shared_regions(boxes, earlier, frame.image.shape, self.margin)

    def _end(self, track: Track) -> None:
        self.tracks.remove(track)
        self.register.retire(track)
        if track.id is None:
            self.in_vain[-1].append(track.seen.box)
            for masks in (each.masks for each in self.held):
                if track.host and track.host in masks and track in masks:
                    masks[track.host] = masks[track.host].joined(masks[track])

    def _revise(self, crops: Crops, following: Frame | None, neighbours: Sequence[np.ndarray]) -> None:
        """A keyframe corrects the tracks, and starts new ones."""
        frame = crops.frame
        salient = self.discovery.salient_in(frame, following)
        change = Change(frame.image, neighbours, [salient, *(each.mask for each in self.tracks)])
        self.in_vain.append([])
        for track in self.tracks:
            track.age, track.origin = track.age + 1, change.from_earlier(track.origin)
            # With parallax, a place in the scenery cannot be followed.
            track.origin = track.origin if change.is_rigid else track.seen.centre
            track.travel = float(np.linalg.norm(track.seen.centre - track.origin)) / track.seen.size
        backed = self._take(salient, crops, change)
        for track in [each for each in self.tracks if each.id is None and each.host is None]:
            share = change.share_in(track.mask)
            is_under_way = change.is_rigid and share > _UNDER_WAY and track.travel > _CREEP * track.age
            track.support += is_under_way or (track in backed and share > _MOVING)
        if following:
            self._look_for_guest(crops, following)

        patches = change.unexplained([each.mask for each in self.tracks]) if change.is_rigid else []
        resting = [box for boxes in self.in_vain for box in boxes]
        for box in [each for each in patches if all(is_lost(each, other) for other in resting)][:_LOOKS]:
            if not self._take(self.discovery.salient_in(frame, following, box), crops, change, is_close_up=True):
                self.in_vain[-1].append(box)
        self._return_parts(crops)

        for track in [each for each in self.tracks if each.is_visible]:
            if track in backed or change.share_in(track.mask) > _MOVING:
                if track.mask.confidence > _SURE:
                    track.remember(frame)
            elif (
                track.seen.size < track.sizes[-1] / 2
                or intersection(colours_of(track.mask, frame), track.colours) < 0.4
            ):
                self._end(track)  # An object that stops stays as it was. This is scenery that it has left behind.

    def _return_parts(self, crops: Crops) -> None:
        """A part that the tracker has dropped is found again as a new thing. It goes back to what it hangs on."""
        for part in [each for each in self.tracks if each.id is None and each.host is None and each.is_visible]:
            larger = [each for each in self.tracks if each.id and each.seen.size > _OWNER * part.seen.size]
            if owner := next((each for each in larger if _hangs_on(part.mask, each.mask)), None):
                crop = crops.of(owner.region)
                own = owner.mask._replace(region=crop.region, logits=_in_crop(owner.mask, crop))
                owner.correct(own.joined(part.mask), crops.frame, crop)
                part.host = owner
                self._end(part)

    def _look_for_guest(self, crops: Crops, following: Frame) -> None:
        """A guest moves in front of another object, as a ball does. In a close-up it is whole, and a limb is not."""
        frame = crops.frame

        def whole_thing(box: np.ndarray, host: Track) -> ObjectMask | None:
            found = self.discovery.salient_in(frame, following, box, room=2.7)
            if found.confidence < _SURE or (own := found.box()) is None:
                return None
            is_small = Sighting.of(own, frame).size < host.seen.size / 2
            is_whole = not (is_cut_off(own, found.region, frame.image.shape) or _hangs_on(found, host.mask))
            return found if is_small and is_whole else None

        if guest := next((each for each in self.tracks if each.id is None and each.host), None):
            found = whole_thing(guest.seen.box, guest.host) if guest.host else None
            guest.support += bool(found and _overlap(guest.mask, found) > 0.6)
            return
        due = [each for each in self.tracks if each.id and each.is_visible and each.age >= each.next_look]
        if (host := min(due, key=lambda each: each.next_look - each.age, default=None)) is None:
            return
        host.next_look = host.age + _GUEST_REST
        if (box := restless_part(host.mask, frame, following)) is None or (found := whole_thing(box, host)) is None:
            return
        if _share_taken(found, [each.mask for each in self.tracks if each is not host]) < 0.5:
            crop = crops.of(host.region)
            host.correct(host.mask.without(found), frame, crop)
            self.tracks.append(guest := Track(found, frame, crop, self.tracker, self.margin))
            guest.host, guest.support = host, 1

    def _take(self, proposal: ObjectMask, crops: Crops, change: Change, is_close_up: bool = False) -> list[Track]:
        """Returns the tracks that the proposal backs or starts."""
        frame, tracks = crops.frame, list(self.tracks)
        if proposal.confidence < _LEAST_CONFIDENCE:
            return []
        may_grow = [each.seen.is_at_edge and each.age <= 2 * _TRIAL for each in tracks]
        verdict = share_out(proposal, [each.mask for each in tracks], may_grow, change, frame.image.shape)
        changed = {tracks[place]: mask for place, mask in verdict.backed.items() if mask.box() is not None}
        corrected = {track: mask for track, mask in changed.items() if _overlap(track.mask, mask) < _AS_GOOD}
        least_change = _MOVING_IN_CLOSE_UP if is_close_up else _MOVING
        found = [each for each in verdict.left_over if change.share_in(each) > least_change]
        found = found[: _MOST_OBJECTS - len(tracks)]

        boxes = [each.box() for each in (*(corrected.get(track, track.mask) for track in tracks), *found)]
        regions = self._regions(boxes, frame)
        started = []
        for track, mask, region in zip_longest(tracks, [*map(corrected.get, tracks), *found], regions):
            if mask is None:
                continue
            crop = crops.of(region)
            pieces = [
                mask._replace(region=region, logits=each)
                for each in self.tracker.separate(crop.features, _in_crop(mask, crop))
            ]
            pieces = [each for each in pieces if each.box() is not None]
            if track and pieces:
                pieces.sort(key=partial(_overlap, track.mask))
                track.correct(pieces.pop(), frame, crop)
            for piece in pieces:
                if _share_taken(piece, [each.mask for each in self.tracks]) < 0.5:
                    self.tracks.append(Track(piece, frame, crop, self.tracker, self.margin))
                    started.append(self.tracks[-1])
        return [tracks[place] for place in verdict.backed] + started

    def _judge(self, is_last: bool) -> None:
        """Gives an id to the tracks that have passed their trial, and ends those that have failed it."""
        for track in [each for each in self.tracks if each.id is None]:
            # The end of a shot cuts a trial short.
            is_backed = track.support >= (min(_SUPPORT, max(track.age + 1, len(self.in_vain))) if is_last else _SUPPORT)
            has_travelled = track.host is None and track.travel > _TRAVEL and (is_last or track.age > 1)
            if is_backed or has_travelled:
                in_use = {each.id for held in self.held for each in held.masks if each.id}
                track.id = self.register.id_for(track, in_use)
                self._trace_back(track)
            elif track.age >= _TRIAL and (track.host or track.travel < _TRAVEL * track.age / (_HELD - 1)):
                self._end(track)

    def _trace_back(self, track: Track) -> None:
        """Through the frames that still wait, up to where it entered, was hidden, or was part of another object."""
        propagation, later = Propagation(self.tracker, self.margin, [track.first_keyframe]), track.first_keyframe.box
        for held in reversed([each for each in self.held if track not in each.masks]):
            mask = propagation.step(held.load())
            others = [each for other, each in held.masks.items() if other.id and other is not track.host]
            if is_lost(later, later := mask.box()) or _share_taken(mask, others) > 0.5:
                return
            held.masks[track] = mask
            if track.host in held.masks:
                held.masks[track.host] = held.masks[track.host].without(mask)


def _overlap(first: ObjectMask, second: ObjectMask) -> float:
    """Their IoU within the second's region."""
    return region_similarity(first.resampled_to(second) > 0, second.logits > 0)


def _share_taken(mask: ObjectMask, others: Sequence[ObjectMask]) -> float:
    own, taken = mask.logits > 0, np.any([each.resampled_to(mask) > 0 for each in others], axis=0)
    return float((own & taken).sum() / max(own.sum(), 1))


def _hangs_on(part: ObjectMask, host: ObjectMask) -> bool:
    """A shoe meets its wearer along a little of its outline. A free thing meets none, and one in front much."""
    distances = cv2.distanceTransform((part.logits <= 0).view(np.uint8), cv2.DIST_L2, 3)
    size = np.count_nonzero(part.logits > 0) ** 0.5
    ring = (distances > 0.1 * size) & (distances < 0.3 * size)
    return bool(ring.any() and 0.02 < np.mean(host.resampled_to(part)[ring] > 0) < 0.35)


def _in_crop(mask: ObjectMask, crop: Crop) -> np.ndarray:
    extent = np.diff(corners_of(crop.region), axis=0)[0]
    return mask.resampled_to(ObjectMask(0, crop.region, np.zeros(np.minimum(extent, 576), np.float32)))


def _result(held: _Held) -> SegmentedFrame:
    # An object that has returned may be in a frame twice, once as the empty mask of its earlier track.
    masks = {
        each.id: mask._replace(object_id=each.id)
        for each, mask in held.masks.items()
        if each.id and mask.box() is not None
    }
    return merge_masks(held.load(), list(masks.values()), has_ids=True)
