"""Propagation: carrying an object from its keyframes through a video, one frame at a time and in one direction."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple

import cv2
import numpy as np

from movos.imaging import Region, bounding_box, corners_of, region_around, region_within, to_frame, whole
from movos.rendering import VOID, label_of
from movos.tracking.identity import Identity
from movos.tracking.shots import Glance
from movos.tracking.tracker import Memory, MemoryBank, Prediction, Tracker, best_prediction
from movos.types import ABSENT, Frame, ObjectMask, SegmentedFrame

# Lower limits on a search region's sides, as shares of its longer side and of the frame's shorter side.
_LEAST_ASPECT, _LEAST_SHARE = 0.6, 0.3
_SECOND_TRY_WIDENING = 1.15
_MOST_WASTE = 1.6
# An object below this share of the frame's longer side would be lost in the whole frame's features.
_TINY = 1 / 24
Choose = Callable[[Sequence[Prediction]], Prediction]


class Crop(NamedTuple):
    """A search region with its features."""

    region: Region
    features: Any

    @classmethod
    def around(cls, box: np.ndarray | None, image: np.ndarray, tracker: Tracker, margin: float) -> "Crop":
        region = search_region(box, image.shape, margin)
        return cls(region, tracker.encode(image[region]))

    def serves(self, box: np.ndarray | None, frame: tuple[int, ...], margin: float) -> bool:
        """Whether it holds the box, and shows it in nearly as much detail as the box's own search region would."""
        if box is None:
            return self.region == whole(frame)
        own_area, least_area = (
            np.diff(corners_of(each), axis=0).prod() for each in (self.region, search_region(box, frame, margin))
        )
        return not is_cut_off(box, self.region, frame) and bool(own_area <= _MOST_WASTE * least_area)


class Crops:
    """The search regions that have been encoded in one frame. Objects that need the same one share it."""

    def __init__(self, frame: Frame, tracker: Tracker) -> None:
        self.frame, self._tracker, self._encoded = frame, tracker, dict[bytes, Crop]()

    def around(self, box: np.ndarray | None, margin: float, in_crowd: bool = False) -> Crop:
        """Objects `in_crowd` are seen in the whole frame, which is encoded once for all, unless they are tiny."""
        shape = self.frame.image.shape
        is_shared = in_crowd and box is not None and (box[2:] - box[:2]).max() > _TINY * max(shape[:2])
        return self.of(search_region(None if is_shared else box, shape, margin))

    def of(self, region: Region) -> Crop:
        if (key := corners_of(region).tobytes()) not in self._encoded:
            self._encoded[key] = Crop(region, self._tracker.encode(self.frame.image[region]))
        return self._encoded[key]

    @cached_property
    def glance(self) -> Glance:
        return Glance(self.frame.image)


@dataclass(frozen=True, eq=False)
class Keyframe:
    """An object's memory of a frame in which its mask is known. If that frame is predicted too, `crop` is reused."""

    memory: Memory
    box: np.ndarray | None
    crop: Crop | None = None

    @classmethod
    def of(cls, mask: np.ndarray, crops: Crops, tracker: Tracker, margin: float, in_crowd: bool = False) -> "Keyframe":
        """From an (H, W) bool mask."""
        box = bounding_box(mask)
        region, features = crops.around(box, margin, in_crowd)
        return cls(Memory(crops.frame.index, tracker.memorise_mask(features, mask[region])), box)


def merge_masks(frame: Frame, masks: Sequence[ObjectMask], has_ids: bool) -> SegmentedFrame:
    """Each pixel goes to the object with the highest logit, but a prompted mask keeps all of its own."""
    logits = np.full(frame.image.shape[:2], ABSENT)
    object_ids = np.zeros(logits.shape, np.uint8) if has_ids else None
    for mask in sorted(masks, key=lambda each: each.is_prompted):
        highest = logits[mask.region]
        own = to_frame(mask.logits, highest.shape)
        if object_ids is not None:
            object_ids[mask.region][own > (0 if mask.is_prompted else highest)] = label_of(mask.object_id)
        np.maximum(highest, own, out=highest)
    high_ids = tuple(each.object_id for each in masks if each.object_id >= VOID)
    return frame.with_masks(logits, object_ids=object_ids, high_ids=high_ids, tracked=tuple(masks))


class _Proposal(NamedTuple):
    """An object's mask in a new frame, before it goes into the memory."""

    crop: Crop
    prediction: Prediction
    mask: ObjectMask

    def with_logits(self, logits: np.ndarray) -> "_Proposal":
        return _Proposal(self.crop, replace(self.prediction, logits=logits), self.mask._replace(logits=logits))


class Propagation:
    """One pass after one object, from the first of `keyframes`.

    With an `identity`, what turns up after a loss or a cut counts only if that recognises it. `predictions` is all
    that the tracker gave in the latest frame.
    """

    def __init__(
        self,
        tracker: Tracker,
        margin: float,
        keyframes: Sequence[Keyframe],
        object_id: int = 1,
        in_crowd: bool = False,
        identity: Identity | None = None,
    ) -> None:
        self.tracker, self.margin, self.object_id = tracker, margin, object_id
        self.in_crowd, self.identity = in_crowd, identity
        self.bank = MemoryBank([], tracker.history)
        self.predictions: Sequence[Prediction] = []
        self.use(keyframes)
        self._motion = BoxMotion()
        self._motion.update(keyframes[0].box)

    def use(self, keyframes: Sequence[Keyframe]) -> None:
        """Replaces the references, and keeps the recent memories."""
        self._own_crops = {each.memory.frame: each.crop for each in keyframes}
        self.bank.references = [each.memory for each in keyframes]

    def restart(self, keyframe: Keyframe) -> None:
        """From a corrected mask of the latest frame. Only the object's velocity is kept."""
        self.use([keyframe])
        self.bank.recent.clear()
        velocity = self._motion.velocity
        self._motion.update(keyframe.box)
        self._motion.velocity = velocity

    def expected_box(self, steps: int = 1) -> np.ndarray | None:
        """Around the object so many frames on, or None while it is lost."""
        return self._motion.expected(steps)

    def step(
        self, frame: Frame | Crops, choose: Choose = best_prediction, crop: Crop | None = None, may_widen: bool = True
    ) -> ObjectMask:
        """The object in the next frame. It is looked for in `crop` first, if there is one at hand."""
        crops = frame if isinstance(frame, Crops) else Crops(frame, self.tracker)
        return self._accept(self._propose(crops, choose, crop, may_widen), crops.frame)

    @staticmethod
    def step_together(
        propagations: Sequence["Propagation"], crops: Crops, regions: Sequence[Region] = ()
    ) -> list[ObjectMask]:
        """Each object gives up what another claims more strongly, or it would learn its neighbour's looks.

        With `regions`, which may be far wider than their own, they are looked for there, near where they should be.
        """
        proposals = [
            each._confined(each._propose(crops, crop=crops.of(region))) if region else each._propose(crops)
            for each, region in zip_longest(propagations, regions)
        ]
        # One that is lost is apt to find the others, and so has no claim.
        claimants = [own for each, own in zip(propagations, proposals, strict=True) if each.expected_box() is not None]
        masks = []
        for propagation, own in zip(propagations, proposals, strict=True):
            claims = [each.mask.resampled_to(own.mask) for each in claimants if each is not own]
            logits = own.mask.logits - np.max(claims, axis=0).clip(min=0) if claims else own.mask.logits
            masks.append(propagation._accept(own.with_logits(logits), crops.frame))
        return masks

    def _propose(
        self, crops: Crops, choose: Choose = best_prediction, crop: Crop | None = None, may_widen: bool = True
    ) -> _Proposal:
        index, shape = crops.frame.index, crops.frame.image.shape

        def predict(crop: Crop) -> _Proposal:
            self.predictions = self.tracker.predict(crop.features, self.bank, index)
            chosen = choose(self.predictions)
            mask = ObjectMask(self.object_id, crop.region, chosen.logits, float(chosen.predicted_iou))
            return _Proposal(crop, chosen, mask)

        if self.identity and self.identity.sees_cut(crops.glance):
            self._motion.update(None)
        expected = self._motion.expected()
        crop = crop or self._own_crops.get(index) or crops.around(expected, self.margin, self.in_crowd)
        proposal = predict(crop)

        # An object that is lost, or that reaches the region's edge, gets a second try in a wider one.
        box = proposal.mask.box()
        if may_widen and crop.region != whole(shape) and (box is None or is_cut_off(box, crop.region, shape)):
            wider = box if box is None or expected is None else union([box, expected])
            proposal = predict(crops.around(wider, _SECOND_TRY_WIDENING * self.margin, self.in_crowd))
        return proposal

    def _confined(self, proposal: _Proposal) -> _Proposal:
        """Without the patches away from the expected box, which are look-alikes."""
        if (expected := self.expected_box()) is None:
            return proposal
        mask = proposal.mask
        near = region_within(tuple(map(slice, expected[:2], expected[2:])), mask.region, mask.logits.shape)  # type: ignore[arg-type]
        _, patches = cv2.connectedComponents((mask.logits > 0).view(np.uint8))
        is_far = (patches > 0) & ~np.isin(patches, patches[near])
        return proposal.with_logits(np.where(is_far, ABSENT, mask.logits)) if patches[near].any() else proposal

    def _accept(self, proposal: _Proposal, frame: Frame) -> ObjectMask:
        crop, prediction, mask = proposal
        if self.identity and not self.identity.accepts(mask, frame):
            prediction = replace(prediction, logits=np.full_like(prediction.logits, ABSENT), predicted_iou=0.0)
            mask = mask._replace(logits=prediction.logits, confidence=0.0)
        if (memory := self.tracker.memorise_prediction(crop.features, prediction)) is not None:
            self.bank.recent.appendleft(Memory(frame.index, memory))
        self._motion.update(mask.box())
        return mask


class BoxMotion:
    """A constant-velocity model of an object's box. It expects no box while the object is lost."""

    def __init__(self) -> None:
        self.extents: deque[np.ndarray] = deque(maxlen=8)
        self.centre: np.ndarray | None = None
        self.velocity = np.zeros(2)

    def expected(self, steps: int = 1) -> np.ndarray | None:
        if self.centre is None:
            return None
        centre = self.centre + (steps - 0.3) * self.velocity
        # The largest recent size, so that the search region does not shrink during an occlusion.
        extent = np.max(self.extents, axis=0)
        return np.concatenate([centre - extent / 2, centre + extent / 2])

    def update(self, box: np.ndarray | None) -> None:
        centre = None if box is None else (box[:2] + box[2:]) / 2
        self.velocity = np.zeros(2) if centre is None or self.centre is None else centre - self.centre
        self.centre = centre
        if box is not None:
            self.extents.append(box[2:] - box[:2])


def search_region(box: np.ndarray | None, frame: tuple[int, ...], margin: float) -> Region:
    """The part of the frame that the tracker sees, so that small objects get its full resolution."""
    if box is None or not margin:
        return whole(frame)
    extent = box[2:] - box[:2]
    padded = extent + (margin - 1) * extent.max()
    least_side = max(_LEAST_ASPECT * margin * extent.max(), _LEAST_SHARE * min(frame[:2]))
    return region_around((box[:2] + box[2:]) / 2, np.maximum(padded, least_side), frame)


def is_cut_off(box: np.ndarray, region: Region, frame: tuple[int, ...]) -> bool:
    """Whether the box reaches an edge of the region that is not the frame's own."""
    starts, stops = corners_of(region)
    at_start = (starts > 0) & (box[:2] <= starts + 2)
    at_stop = (stops < frame[:2]) & (box[2:] >= stops - 2)
    return bool((at_start | at_stop).any())


def union(boxes: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.min(boxes, axis=0)[:2], np.max(boxes, axis=0)[2:]])
