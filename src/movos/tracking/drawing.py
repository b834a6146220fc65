"""From clicks and a box to one frame's mask, with SAM 2.1. The numbers were set on DAVIS train and Pascal VOC."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from movos.imaging import Region, bounding_box, corners_of, to_frame, whole
from movos.metrics.measures import region_similarity
from movos.tracking.propagation import is_cut_off, union
from movos.tracking.sam2 import Sam2Tracker
from movos.tracking.tracker import Prediction
from movos.types import ABSENT, Frame, ObjectMask, Prompt

# A region's sides are at least this many times the object's, and this many pixels.
_ROOM, _LEAST_SIDE = 1.45, 96
# The logit that a known mask has in SAM's mask prompt.
_SURE = 8.0
# Beside a mask with this predicted IoU, one whose area halves from a logit of -1 to 1 is a haze over the background.
_TRUSTED, _LEAST_STABILITY = 0.85, 0.5
_CRISP, _SAME_THING, _SLIVER = 0.85, 0.8, 0.1

# A frame's features, by the corners of their region.
Encoded = dict[bytes, Any]


class Drawer:
    """A prompt's mask depends on that prompt and its frame alone, and obeys every click."""

    def __init__(self, sam: Sam2Tracker) -> None:
        self.sam = sam

    def draw(self, prompt: Prompt, frame: Frame, encoded: Encoded) -> ObjectMask:
        """`encoded` is the caller's cache for this frame, which spares a further click the image encoder."""
        shape = frame.image.shape
        base = prompt.mask if prompt.mask is not None and prompt.mask.any() else None
        if base is None and not (prompt.points or prompt.box):
            return ObjectMask.given(prompt.object_id, np.zeros(shape[:2], bool))

        def drawn_in(region: Region) -> ObjectMask:
            canvas = _Canvas(self.sam, self._features(frame, region, encoded), region, prompt)
            logits = canvas.drawn(None if base is None else base[region])
            return ObjectMask(prompt.object_id, region, logits, is_prompted=True)

        mask = None
        if base is not None:
            box = bounding_box(base)
        elif prompt.box:
            box = np.array(prompt.box)[[1, 0, 3, 2]]
        else:
            box = (mask := drawn_in(whole(shape))).box()
        clicks = [np.array([y, x, y + 1, x + 1]) for x, y in (*prompt.points, *prompt.exclude)]
        region = _region_for(union(clicks if box is None else [box, *clicks]), shape)
        while True:
            mask = mask if mask and mask.region == region else drawn_in(region)
            if (box := mask.box()) is None or not is_cut_off(box, region, shape):
                return mask
            region = _region_for(corners_of(region).ravel(), shape)

    def prepare(self, frame: Frame, base: np.ndarray | None, encoded: Encoded) -> None:
        """Encodes what a click will most likely need, if it corrects the bool mask `base`, or if there is none."""
        box, shape = None if base is None else bounding_box(base), frame.image.shape
        self._features(frame, whole(shape) if box is None else _region_for(box, shape), encoded)

    def _features(self, frame: Frame, region: Region, encoded: Encoded) -> Any:
        if (key := corners_of(region).tobytes()) not in encoded:
            encoded[key] = self.sam.encode(frame.image[region])
        return encoded[key]


def _region_for(box: np.ndarray, frame: tuple[int, ...]) -> Region:
    """A close look at a small object. Regions lie on a coarse grid, so a further click seldom needs a new one."""
    extent = np.maximum(box[2:] - box[:2], (box[2:] - box[:2]).max() / 2)
    sides = []
    for length, own, centre in zip(frame, extent, (box[:2] + box[2:]) / 2, strict=False):
        halvings = max(0, math.floor(math.log2(length / max(_ROOM * own, _LEAST_SIDE))))
        side = length >> halvings
        start = int(np.clip(round(4 * centre / side - 2) * side / 4, 0, length - side))
        sides.append(slice(start, start + side))
    return sides[0], sides[1]


class _Canvas:
    """One prompt in one encoded region. Clicks are (x, y) pixels of that region, and logits have its size."""

    def __init__(self, sam: Sam2Tracker, features: Any, region: Region, prompt: Prompt) -> None:
        self.sam, self.features = sam, features
        starts, stops = corners_of(region)
        self.shape = tuple(stops - starts)
        self.points, self.exclude, self.box = (
            (np.reshape(each or [], (-1, 2)) - starts[::-1]).astype(int)
            for each in (prompt.points, prompt.exclude, prompt.box)
        )

    def drawn(self, base: np.ndarray | None) -> np.ndarray:
        """Starts from a bool mask, the box or the first click. Each click that this fails changes one patch."""
        logits = self._subject() if base is None else np.where(base, -ABSENT, ABSENT)
        for x, y in self.points:
            logits = logits if logits[y, x] > 0 else self._grown(logits, np.array([x, y]), is_object=True)
        for x, y in self.exclude:
            logits = self._without(logits, np.array([x, y])) if logits[y, x] > 0 else logits
        return logits

    def _subject(self) -> np.ndarray:
        """SAM offers a part, a larger part and the whole, and tends to predict the highest IoU for a part."""
        if len(self.box):
            first = _preferring_large(_crisp(self._decode(self.points, self.exclude, self.box)), 0.2)
            subject = _preferring_large(_crisp(self._decode(self.points, self.exclude, self.box, first.logits)), 0.5)
        else:
            offered = self._decode(self.points[:1], self.exclude)
            if trusted := [each for each in offered if each.predicted_iou > _TRUSTED]:
                offered = [each for each in offered if each in trusted or _is_stable(each.logits)]
            subject = self._without_haze(_preferring_large(offered, 1))
        return to_frame(subject.logits, self.shape)

    def _without_haze(self, subject: Prediction) -> Prediction:
        """Where SAM is unsure how much a click means, its mask is full of holes. A box around it leaves no doubt."""
        if _is_stable(subject.logits, _CRISP):
            return subject
        mask = to_frame(subject.logits, self.shape) > 0
        patch = _patch_at(cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones((9, 9))) > 0, self.points[0])
        if (box := bounding_box(mask & patch)) is None:
            return subject
        corners = box.reshape(2, 2)[:, ::-1] - [[0], [1]]
        return _preferring_large(_crisp(self._decode(self.points[:1], self.exclude, corners)), 0.5)

    def _without(self, logits: np.ndarray, click: np.ndarray) -> np.ndarray:
        """Takes the thing at a click away from the object."""
        patch = _patch_at(logits > 0, click)
        if self._means_all_of(patch, int(np.count_nonzero(logits > 0)), click):
            return np.where(patch, ABSENT, logits)
        logits = -self._grown(-logits, click, is_object=False)

        # What was cut away may leave slivers of its edge.
        left = patch & (logits > 0)
        _, pieces, stats, _ = cv2.connectedComponentsWithStats(left.view(np.uint8))
        is_sliver = stats[:, cv2.CC_STAT_AREA] < _SLIVER * min(np.count_nonzero(left), np.count_nonzero(patch & ~left))
        is_sliver[[0, *(pieces[y, x] for x, y in self.points)]] = False
        return np.where(is_sliver[pieces], ABSENT, logits)

    def _means_all_of(self, patch: np.ndarray, total_area: int, click: np.ndarray) -> bool:
        """So does a click on a lesser patch, or at the heart of the main one, if SAM sees one thing there."""
        if any(patch[y, x] for x, y in self.points):
            return False
        depths = cv2.distanceTransform(patch.view(np.uint8), cv2.DIST_L2, 3)
        if np.count_nonzero(patch) > total_area / 2 and depths[click[1], click[0]] < 0.7 * depths.max():
            return False
        things = (to_frame(each.logits, self.shape) > 0 for each in self._decode([click]))
        return any(region_similarity(each, patch) > _SAME_THING for each in things)

    def _grown(self, side: np.ndarray, click: np.ndarray, is_object: bool) -> np.ndarray:
        """The logits of the object, or of the background, with the patch at a click added to them.

        The patch comes from SAM's new mask for all clicks, or else from its mask for this click, or else is a dot.
        """
        sign, others = (1, self.exclude) if is_object else (-1, self.points)
        prompts = [(sign, (self.points, self.exclude, [], sign * side.clip(-_SURE, _SURE))), (1, ([click], others))]
        # A click on the object's fringe makes SAM offer all of it, which `_means_all_of` has ruled out.
        most = math.inf if is_object else _SAME_THING * np.count_nonzero(_patch_at(side <= 0, click))
        for own_sign, prompt in prompts:
            patches = []
            for offer in self._decode(*prompt):
                logits = own_sign * to_frame(offer.logits, self.shape)
                patch = _patch_at((logits > 0) & (side <= 0), click)
                if 0 < np.count_nonzero(patch) < most and not any(patch[y, x] for x, y in others):
                    size_bonus = 0.1 * math.log(np.count_nonzero(patch)) if is_object else 0
                    patches.append((offer.predicted_iou + size_bonus, patch, logits))
            if patches:
                _, patch, logits = max(patches, key=lambda each: each[0])
                return np.where(patch, logits, side)
        dot = cv2.circle(side.copy(), click.tolist(), max(self.shape) // 200, float(-ABSENT), cv2.FILLED)
        for x, y in others:
            dot[y, x] = side[y, x]
        return dot

    def _decode(self, points: Any, exclude: Any = (), box: Any = (), rough: Any = None) -> list[Prediction]:
        # SAM takes a pixel at its centre.
        points, exclude, box = ((np.reshape(each, (-1, 2)) + 0.5) / self.shape[::-1] for each in (points, exclude, box))
        return self.sam.decode(self.features, points, exclude, box, rough)


def _preferring_large(offered: Sequence[Prediction], weight: float) -> Prediction:
    return max(offered, key=lambda each: each.predicted_iou + weight * math.log1p(np.count_nonzero(each.logits > 0)))


def _crisp(offered: Sequence[Prediction]) -> Sequence[Prediction]:
    """A loose box tempts SAM to fill its corners with a haze, which would win by its size."""
    return [each for each in offered if _is_stable(each.logits, _CRISP)] or offered


def _is_stable(logits: np.ndarray, least: float = _LEAST_STABILITY) -> bool:
    return bool(np.count_nonzero(logits > 1) >= least * np.count_nonzero(logits > -1))


def _patch_at(mask: np.ndarray, click: np.ndarray) -> np.ndarray:
    """The connected part of a bool mask that holds the (x, y) pixel."""
    _, patches = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    return mask & (patches == patches[click[1], click[0]])
