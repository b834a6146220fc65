"""Telling an object from a stranger that turns up in its place. A tracker settles for anything of the same kind."""

from fractions import Fraction
from typing import Any, NamedTuple

import cv2
import numpy as np

from movos.imaging import bounding_box, resize
from movos.tracking.shots import Glance, histogram, intersection
from movos.types import Frame, ObjectMask

_LEAST_OVERLAP, _SURE = 0.1, 0.85
# The overlap of colour histograms from which a thing may be the object, and from which it is taken for it anywhere.
_ALIKE, _THE_SAME = 0.4, 0.8
# In seconds. After that long, what comes into the frame somewhere else is more likely another of its kind.
_LONG_GONE = 2


def is_lost(previous: np.ndarray | None, box: np.ndarray | None) -> bool:
    """Whether the mask is empty, or has leapt, as it may from an object that leaves the frame to something else."""
    if previous is None or box is None:
        return box is None
    shared = (np.minimum(previous[2:], box[2:]) - np.maximum(previous[:2], box[:2])).clip(min=0).prod()
    return bool(shared < _LEAST_OVERLAP * max((each[2:] - each[:2]).prod() for each in (previous, box)))


class _Sighting(NamedTuple):
    """Where and when an object was last seen. `place` is its box, widened by half of its size on each side."""

    place: np.ndarray
    time: Fraction
    is_at_edge: bool

    @classmethod
    def of(cls, box: np.ndarray, frame: Frame) -> "_Sighting":
        shape, slack = np.array(frame.image.shape[:2]), (box[2:] - box[:2]) / 2
        is_at_edge = (box[:2] < 0.02 * shape).any() or (box[2:] > 0.98 * shape).any()
        return cls(box + np.concatenate([-slack, slack]), frame.time, bool(is_at_edge))


class Identity:
    """Follows one pass of one object, from its (H, W) bool `mask` in a keyframe."""

    def __init__(self, frame: Frame, mask: np.ndarray) -> None:
        self.has_passed_cut = False
        self._glance, self._box = Glance(frame.image), bounding_box(mask)
        self._first_colours = self._latest_colours = histogram(frame.image, mask)
        self._seen = None if self._box is None else _Sighting.of(self._box, frame)
        self._stranger: np.ndarray | None = None

    def sees_cut(self, glance: Glance) -> bool:
        """Takes each frame in turn, before `accepts`."""
        previous, self._glance = self._glance, glance
        if is_cut := previous.is_cut_to(glance):
            self._box, self._seen, self.has_passed_cut = None, None, True
        return is_cut

    def accepts(self, mask: ObjectMask, frame: Frame) -> bool:
        """A mask that carries on from the frame before always passes."""
        previous, self._box = self._box, None
        if (box := mask.box()) is None:
            self._stranger = None
            return True
        colours = histogram(resize(frame.image[mask.region], mask.logits.shape), mask.logits > 0)
        if previous is None or is_lost(previous, box):
            likeness = max(intersection(colours, each) for each in (self._first_colours, self._latest_colours))
            body = _box_of_largest_patch(mask)
            if likeness < (needed := self._likeness_needed(body, frame.time)):
                self._stranger = body if needed == _THE_SAME else None
                return False
        self._box, self._stranger, self._seen = box, None, _Sighting.of(box, frame)
        if mask.confidence > _SURE:
            self._latest_colours = colours
        return True

    def _likeness_needed(self, box: np.ndarray, time: Fraction) -> float:
        if (seen := self._seen) is None:
            return _ALIKE
        is_near = (box[:2] < seen.place[2:]).all() and (box[2:] > seen.place[:2]).all()
        if abs(time - seen.time) < _LONG_GONE:
            # What peeps out from behind something shows too few of its colours to be judged by them.
            return 0 if is_near else _ALIKE
        # What has left the frame comes back where it left. A stranger that passes that place stays a stranger.
        is_stranger = self._stranger is not None and not is_lost(self._stranger, box)
        return _THE_SAME if seen.is_at_edge and (is_stranger or not is_near) else _ALIKE


def _box_of_largest_patch(mask: ObjectMask) -> Any:
    """Specks elsewhere in the frame would stretch the whole mask's box over any place."""
    _, patches, stats, _ = cv2.connectedComponentsWithStats((mask.logits > 0).view(np.uint8))
    return mask._replace(logits=patches == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()).box()
