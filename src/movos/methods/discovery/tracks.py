"""One object from its entry to its exit, and the ids that such tracks get."""

import itertools
from collections import deque
from collections.abc import Collection
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from movos.imaging import resize
from movos.rendering import label_of
from movos.tracking.identity import Identity
from movos.tracking.passes import pixels_of
from movos.tracking.propagation import Crop, Keyframe, Propagation
from movos.tracking.shots import histogram, intersection
from movos.tracking.tracker import Memory, Tracker
from movos.types import Frame, ObjectMask

# So many seconds after an object was last seen, its id is given up.
_LONGEST_ABSENCE = 5
# The overlap of colour histograms from which a thing may be one that was hidden, and one that has left the frame.
_ALIKE, _THE_SAME = 0.5, 0.7
# Below this share of its recent size, too little of an object shows to tell its colours.
_WHOLE = 0.75


class Sighting(NamedTuple):
    """`velocity` is in pixels a second."""

    box: np.ndarray
    time: Fraction
    velocity: np.ndarray
    is_at_edge: bool

    @classmethod
    def of(cls, box: np.ndarray, frame: Frame, earlier: "Sighting | None" = None) -> "Sighting":
        shape = np.array(frame.image.shape[:2])
        is_at_edge = (box[:2] < 0.015 * shape).any() or (box[2:] > 0.985 * shape).any()
        seen = cls(box, frame.time, np.zeros(2), bool(is_at_edge))
        if earlier and frame.time > earlier.time:
            # What is left of a mask seems to slow down as it is hidden.
            rate = 0.25 if seen.size > 0.97 * earlier.size else 0.03
            latest = (seen.centre - earlier.centre) / float(frame.time - earlier.time)
            return seen._replace(velocity=earlier.velocity + rate * (latest - earlier.velocity))
        return seen

    @property
    def centre(self) -> np.ndarray:
        return (self.box[:2] + self.box[2:]) / 2

    @property
    def size(self) -> float:
        return float((self.box[2:] - self.box[:2]).prod() ** 0.5)


class Track:
    """It is on trial, and has no `id`, until later keyframes have shown that it moves.

    Attributes:
        mask, region, seen: its latest mask and search region, and the latest frame in which it showed.
        origin: the place in the scenery at which it was found, as the camera sees that now.
        travel: its distance from there on the latest keyframe, as a multiple of its size.
        age, support: the keyframes since then, and how many of them have backed it.
        colours, sizes: its colours when it last moved, and its sizes on the latest keyframes that it moved on.
        host, next_look: the object in front of which it was found, and the age at which to look for one in front of it.
    """

    def __init__(self, mask: ObjectMask, frame: Frame, crop: Crop, tracker: Tracker, margin: float) -> None:
        self.id: int | None = None
        self.host: Track | None = None
        self.next_look = 0
        self.mask, self.region, self._tracker = mask, crop.region, tracker
        self.first = self.seen = Sighting.of(np.asarray(mask.box()), frame)
        self.origin, self.travel, self.age, self.support = self.first.centre, 0.0, 0, 0
        self.colours, self.sizes = colours_of(mask, frame), deque([self.first.size], maxlen=4)
        pixels = pixels_of(mask, frame)
        self.first_keyframe = self._keyframe(pixels, frame, crop)
        self._references = deque([self.first_keyframe], maxlen=tracker.references)
        self.propagation = Propagation(tracker, margin, [self.first_keyframe], identity=Identity(frame, pixels))

    @property
    def is_visible(self) -> bool:
        return self.mask.box() is not None

    def note(self, mask: ObjectMask, frame: Frame) -> None:
        self.mask = mask
        if (box := mask.box()) is not None:
            self.seen = Sighting.of(box, frame, self.seen)

    def correct(self, mask: ObjectMask, frame: Frame, crop: Crop) -> None:
        """Starts afresh from this mask. Earlier references would undo the correction."""
        self.mask, self.seen = mask, self.seen._replace(box=np.asarray(mask.box()))
        self.region = crop.region
        self._references.clear()
        self._references.append(self._keyframe(pixels_of(mask, frame), frame, crop))
        self.propagation.restart(self._references[0])

    def remember(self, frame: Frame) -> None:
        """Takes the latest mask as what the object looks like now."""
        if self.seen.size > _WHOLE * max(self.sizes):
            self.colours = colours_of(self.mask, frame)
        self.sizes.append(self.seen.size)
        recent = self.propagation.bank.recent
        if self._tracker.references > 1 and recent and recent[0].frame == frame.index:
            self._references.appendleft(Keyframe(recent[0], self.seen.box))
            self.propagation.use(list(self._references))

    def _keyframe(self, pixels: np.ndarray, frame: Frame, crop: Crop) -> Keyframe:
        memory = self._tracker.memorise_mask(crop.features, pixels[crop.region])
        return Keyframe(Memory(frame.index, memory), self.seen.box)


def colours_of(mask: ObjectMask, frame: Frame) -> np.ndarray:
    return histogram(resize(frame.image[mask.region], mask.logits.shape), mask.logits > 0)


class _Absentee(NamedTuple):
    id: int
    seen: Sighting
    size: float
    colours: np.ndarray

    def likeness_to(self, track: Track) -> float:
        """0 unless the track begins where this object could have got to, and has its colours."""
        gone = float(track.first.time - self.seen.time)
        velocity = np.zeros(2) if self.seen.is_at_edge else self.seen.velocity
        way = self.seen.centre + np.linspace(0, 1.5 * gone, 12)[:, None] * velocity
        is_near = np.linalg.norm(way - track.first.centre, axis=1).min() < 1.5 * self.size
        likeness = intersection(self.colours, track.colours)
        is_alike = likeness > (_THE_SAME if self.seen.is_at_edge else _ALIKE) and 0.5 < max(track.sizes) / self.size < 2
        return likeness if is_near and is_alike and 0 <= gone <= _LONGEST_ABSENCE else 0.0


class Register:
    """Hands out ids. An object that has gone costs no tracking, and gets its id back if it returns soon."""

    def __init__(self) -> None:
        self._numbers, self._absent = itertools.count(1), list[_Absentee]()

    def retire(self, track: Track) -> None:
        recent = [each for each in self._absent if track.seen.time - each.seen.time < 2 * _LONGEST_ABSENCE]
        self._absent = recent + ([_Absentee(track.id, track.seen, max(track.sizes), track.colours)] if track.id else [])

    def id_for(self, track: Track, in_use: Collection[int]) -> int:
        """No two objects in view may share a label, so a number is skipped if one of `in_use` has the same."""
        labels = set(map(label_of, in_use))
        free = [each for each in self._absent if each.id in in_use or label_of(each.id) not in labels]
        if (best := max(free, key=lambda each: each.likeness_to(track), default=None)) and best.likeness_to(track):
            self._absent = [each for each in self._absent if each is not best]
            return best.id
        return next(each for each in self._numbers if label_of(each) not in labels)

    def forget(self) -> None:
        self._absent = []
