"""Propagation: carrying objects from their keyframes through a video, one frame at a time and in one direction."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from movos.imaging import Region, bounding_box, region_around, to_frame, whole
from movos.tracking.tracker import ABSENT, Memory, MemoryBank, Prediction, Tracker, best_prediction
from movos.types import Frame, Prompt, SegmentedFrame

# Lower limits on a search region's sides, as shares of its longer side and of the frame's shorter side.
_LEAST_ASPECT, _LEAST_SHARE = 0.6, 0.3
_SECOND_TRY_WIDENING = 1.15
_MOST_WASTE = 1.6
Choose = Callable[[Sequence[Prediction]], Prediction]


class Crop(NamedTuple):
    """A search region with its features, which all objects and both directions share."""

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
            np.diff(_corners(each), axis=0).prod() for each in (self.region, search_region(box, frame, margin))
        )
        return not _is_cut_off(box, self.region, frame) and bool(own_area <= _MOST_WASTE * least_area)


@dataclass(frozen=True, eq=False)
class Keyframe:
    """A prompt as the tracker knows it. `box` lies around all that was prompted in its frame.

    A user's `mask` is that frame's result. Without one, the tracker predicts that frame too, and reuses `crop`.
    """

    object_id: int
    memory: Memory
    box: np.ndarray | None
    mask: np.ndarray | None = None
    crop: Crop | None = None

    @property
    def frame(self) -> int:
        return self.memory.frame


def encode_prompts(prompts: Sequence[Prompt], frame: Frame, tracker: Tracker, margin: float) -> list[Keyframe]:
    """The keyframes for prompts that all lie on `frame`."""
    box = bounding_box(np.logical_or.reduce([prompt.mask for prompt in prompts]))
    region, features = Crop.around(box, frame.image, tracker, margin)
    keyframes = []
    for prompt in prompts:
        memory = Memory(frame.index, tracker.memorise_mask(features, prompt.mask[region]))
        keyframes.append(Keyframe(prompt.object_id, memory, box, prompt.mask))
    return keyframes


class ObjectMask(NamedTuple):
    """One object's logits over a region of the frame, at the tracker's own resolution."""

    object_id: int
    region: Region
    logits: np.ndarray
    is_given: bool = False

    @classmethod
    def given(cls, object_id: int, mask: np.ndarray) -> "ObjectMask":
        return cls(object_id, whole(mask.shape), np.where(mask, -ABSENT, ABSENT), is_given=True)

    def box(self) -> np.ndarray | None:
        """In the frame's pixels."""
        if (box := bounding_box(self.logits > 0)) is None:
            return None
        starts, stops = _corners(self.region)
        return (box.reshape(2, 2) * (stops - starts) / self.logits.shape + starts).ravel()


def merge_masks(frame: Frame, masks: Sequence[ObjectMask], has_ids: bool) -> SegmentedFrame:
    """Each pixel goes to the object with the highest logit, but a given mask keeps all of its own."""
    logits = np.full(frame.image.shape[:2], ABSENT)
    object_ids = np.zeros(logits.shape, np.uint8) if has_ids else None
    for mask in sorted(masks, key=lambda each: each.is_given):
        highest = logits[mask.region]
        own = to_frame(mask.logits, highest.shape)
        if object_ids is not None:
            object_ids[mask.region][own > (0 if mask.is_given else highest)] = mask.object_id
        np.maximum(highest, own, out=highest)
    return frame.with_masks(logits, object_ids=object_ids)


class Propagation:
    """One pass after some objects, which share a search region. It starts at the first of `keyframes`.

    `banks` holds each object's memory bank, and `predictions` all that the tracker gave for it in the latest frame.
    """

    def __init__(self, tracker: Tracker, margin: float, keyframes: Sequence[Keyframe]) -> None:
        self.tracker, self.margin = tracker, margin
        self.banks = {each.object_id: MemoryBank([], tracker.history) for each in keyframes}
        self.predictions: dict[int, Sequence[Prediction]] = {}
        self.use(keyframes)
        self._motion = BoxMotion()
        self._motion.update(keyframes[0].box)

    def use(self, keyframes: Sequence[Keyframe]) -> None:
        """Replaces the references, and keeps the recent memories."""
        self._keyframes = keyframes
        for object_id, bank in self.banks.items():
            bank.references = [each.memory for each in keyframes if each.object_id == object_id]

    def expected_box(self, steps: int = 1) -> np.ndarray | None:
        """Around the objects so many frames on, or None while one is lost."""
        return self._motion.expected(steps)

    def step(
        self, frame: Frame, choose: Choose = best_prediction, crop: Crop | None = None, may_widen: bool = True
    ) -> list[ObjectMask]:
        """The objects in the next frame. They are looked for in `crop` first, if there is one at hand."""
        masks = []
        for keyframe in self._keyframes:
            if keyframe.frame == frame.index and keyframe.mask is not None:
                self._restart_from(keyframe)
                masks.append(ObjectMask.given(keyframe.object_id, keyframe.mask))
            elif keyframe.frame == frame.index:
                crop = crop or keyframe.crop
        given = {mask.object_id for mask in masks}
        if others := [each for each in self.banks if each not in given]:
            masks += self._track(frame, others, crop, choose, may_widen)
        else:
            self._motion = BoxMotion()
        self._motion.update(_box_around(masks))
        return masks

    def _restart_from(self, keyframe: Keyframe) -> None:
        """A later mask may be a correction, so it becomes the main reference, and the recent memories go."""
        bank = self.banks[keyframe.object_id]
        bank.references.sort(key=lambda memory: memory.frame != keyframe.frame)
        bank.recent.clear()

    def _track(
        self, frame: Frame, object_ids: list[int], crop: Crop | None, choose: Choose, may_widen: bool
    ) -> list[ObjectMask]:
        def predict(crop: Crop) -> tuple[Sequence[Prediction], list[ObjectMask]]:
            for each in object_ids:
                self.predictions[each] = self.tracker.predict(crop.features, self.banks[each], frame.index)
            chosen: Sequence[Prediction] = [choose(self.predictions[each]) for each in object_ids]
            chosen = self.tracker.compete(chosen) if len(chosen) > 1 else chosen
            pairs = zip(object_ids, chosen, strict=True)
            return chosen, [ObjectMask(each, crop.region, prediction.logits) for each, prediction in pairs]

        shape, expected = frame.image.shape, self._motion.expected()
        crop = crop or Crop.around(expected, frame.image, self.tracker, self.margin)
        chosen, masks = predict(crop)

        # An object that is lost, or that reaches the region's edge, gets a second try in a wider one.
        box = _box_around(masks)
        if may_widen and crop.region != whole(shape) and (box is None or _is_cut_off(box, crop.region, shape)):
            wider = box if box is None or expected is None else union([box, expected])
            crop = Crop.around(wider, frame.image, self.tracker, _SECOND_TRY_WIDENING * self.margin)
            chosen, masks = predict(crop)

        for each, prediction in zip(object_ids, chosen, strict=True):
            memory = Memory(frame.index, self.tracker.memorise_prediction(crop.features, prediction))
            self.banks[each].recent.appendleft(memory)
        return masks


class BoxMotion:
    """A constant-velocity model of the objects' box. It expects no box while an object is lost."""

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


def _is_cut_off(box: np.ndarray, region: Region, frame: tuple[int, ...]) -> bool:
    """Whether the box reaches an edge of the region that is not the frame's own."""
    starts, stops = _corners(region)
    at_start = (starts > 0) & (box[:2] <= starts + 2)
    at_stop = (stops < frame[:2]) & (box[2:] >= stops - 2)
    return bool((at_start | at_stop).any())


def _corners(region: Region) -> np.ndarray:
    return np.array([[side.start, side.stop] for side in region]).T


def _box_around(masks: Sequence[ObjectMask]) -> np.ndarray | None:
    """None if any of the objects is missing."""
    boxes = [box for mask in masks if (box := mask.box()) is not None]
    return union(boxes) if len(boxes) == len(masks) else None


def union(boxes: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.min(boxes, axis=0)[:2], np.max(boxes, axis=0)[2:]])
