"""What goes from the decoder, through a method, to the writer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from movos.colours import SCREEN, Colours
from movos.compositing import OPAQUE, Matte, foreground, to_8_bits, with_alpha
from movos.errors import MovosError
from movos.imaging import Region, bounding_box, corners_of, expected_iou, limit_side, sigmoid, whole
from movos.rendering import PALETTE, STYLES, label_of, overlay

# For frames that come with no timing. It is the rate of DAVIS.
DEFAULT_RATE = Fraction(24)
# The logit of a pixel that is surely not the object.
ABSENT = np.float32(-20)


@dataclass(frozen=True, eq=False)
class Frame:
    """
    Args:
        image: (H, W, 3) uint8 RGB, as it is shown. What is transparent is as it looks over black.
        index, name: its number in the video, and the stem of its mask file.
        time, duration: in seconds.
        alpha: (H, W) uint8, if the frame is partly transparent.
        colours: what the channels mean, for the frames of `Source.originals`.
        flow: the colour-coded flow to the next frame, as uint8 RGB of any size, once a method has computed it.
        flow_fields: where `FlowEstimator.between` keeps its results, so that each is computed once.
    """

    image: np.ndarray
    index: int = 0
    name: str = "00000"
    time: Fraction = Fraction(0)
    duration: Fraction = 1 / DEFAULT_RATE
    alpha: np.ndarray | None = None
    colours: Colours = SCREEN
    flow: np.ndarray | None = None
    flow_fields: dict[object, np.ndarray] = field(default_factory=dict, repr=False)

    def unmultiplied(self) -> np.ndarray:
        """The image with its own colours where it is partly transparent, and not as they look over black."""
        return self.image if self.alpha is None else cv2.divide(self.image, cv2.merge([self.alpha] * 3), scale=255)

    def without_masks(self) -> "Frame":
        return Frame(**{each.name: getattr(self, each.name) for each in fields(Frame)})

    def with_masks(self, logits: np.ndarray, **details: Any) -> "SegmentedFrame":
        return SegmentedFrame(**vars(self.without_masks()), logits=logits, **details)


class ObjectMask(NamedTuple):
    """One object's logits over a region of the frame, at any resolution.

    `confidence` is the IoU that the method expects of it. One that `is_prompted` wins over other objects.
    """

    object_id: int
    region: Region
    logits: np.ndarray
    confidence: float = 1.0
    is_prompted: bool = False

    @classmethod
    def given(cls, object_id: int, mask: np.ndarray) -> "ObjectMask":
        return cls(object_id, whole(mask.shape), np.where(mask, -ABSENT, ABSENT), is_prompted=True)

    def box(self) -> np.ndarray | None:
        """In the frame's pixels, or None if the object is absent."""
        if (box := bounding_box(self.logits > 0)) is None:
            return None
        starts, stops = corners_of(self.region)
        return (box.reshape(2, 2) * (stops - starts) / self.logits.shape + starts).ravel()

    def resampled_to(self, other: "ObjectMask") -> np.ndarray:
        """These logits on the pixels of another mask's. Outside its own region, the object is absent."""
        (start, stop), (other_start, other_stop) = corners_of(self.region), corners_of(other.region)
        pixel, other_pixel = (stop - start) / self.logits.shape, (other_stop - other_start) / other.logits.shape
        scale, shift = pixel / other_pixel, (start + pixel / 2 - other_start) / other_pixel - 0.5
        affine = np.array([[scale[1], 0, shift[1]], [0, scale[0], shift[0]]])
        return cv2.warpAffine(self.logits, affine, other.logits.shape[::-1], borderValue=float(ABSENT))

    def joined(self, other: "ObjectMask") -> "ObjectMask":
        return self._replace(logits=np.maximum(self.logits, other.resampled_to(self)))

    def without(self, other: "ObjectMask") -> "ObjectMask":
        return self._replace(logits=np.minimum(self.logits, -other.resampled_to(self)))


class SegmentedObject(NamedTuple):
    """One object in one frame. `mask` is (H, W) bool, and `box` is (left, top, right, bottom), as in a prompt."""

    id: int
    mask: np.ndarray
    box: tuple[int, int, int, int]
    confidence: float


@dataclass(frozen=True, eq=False, kw_only=True)
class SegmentedFrame(Frame):
    """A frame with its masks, which is what every method gives.

    Args:
        logits: (H, W) float32, of any object against the background.
        object_ids: (H, W) uint8, the label of each pixel's likeliest object. None for a lone object that has no id.
        high_ids: the ids above 254 that labels stand for in this frame.
        confidence, selected: from output selection, the confidence with `flow` and with `image`, and which was taken.
        tracked: what a tracker gave for each object, before they were merged.
        matting: what computes `matte`. With none, that is the mask.
    """

    logits: np.ndarray
    object_ids: np.ndarray | None = None
    high_ids: tuple[int, ...] = ()
    confidence: dict[str, float] = field(default_factory=dict)
    selected: str | None = None
    tracked: tuple[ObjectMask, ...] = field(default=(), repr=False)
    matting: Callable[["SegmentedFrame"], Matte] | None = field(default=None, repr=False)

    @cached_property
    def mask(self) -> np.ndarray:
        """(H, W) bool, for all objects together."""
        return self.logits > 0

    @cached_property
    def labels(self) -> np.ndarray:
        """(H, W) uint8: 0 for the background, and else `label_of` the object's id. A lone object is 1."""
        return self.mask.astype(np.uint8) if self.object_ids is None else self.object_ids * self.mask

    @cached_property
    def ids(self) -> list[int]:
        """The objects that are in this frame."""
        if self.object_ids is None:
            return [1] if self.mask.any() else []
        areas = cv2.calcHist([self.labels], [0], None, [256], [0, 256])
        ids = {label_of(each): each for each in self.high_ids}
        return sorted(ids.get(each, each) for each in np.flatnonzero(areas).tolist() if each)

    @property
    def objects(self) -> list[SegmentedObject]:
        """One for each of `ids`."""
        objects = []
        for object_id, mask in self._masks().items():
            left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
            box = left, top, left + width, top + height
            objects.append(SegmentedObject(object_id, mask, box, self.object_confidence[object_id]))
        return objects

    def _masks(self) -> dict[int, np.ndarray]:
        return {each: self.labels == label_of(each) for each in self.ids}

    @cached_property
    def object_confidence(self) -> dict[int, float]:
        """For each of `ids`, the IoU that the method expects of its mask. On a prompted frame, it is 1."""
        if not self.tracked:
            return dict.fromkeys(self.ids, expected_iou(sigmoid(limit_side(self.logits, 432))[None, None]).item())
        if self.object_ids is None:
            return dict.fromkeys(self.ids, self.tracked[0].confidence)
        return {each.object_id: each.confidence for each in self.tracked if each.object_id in self.ids}

    @cached_property
    def probability(self) -> np.ndarray:
        """(H, W) float32 in [0, 1]."""
        return sigmoid(self.logits)

    @cached_property
    def matte(self) -> Matte:
        return self.matting(self) if self.matting else Matte(*[self.mask * np.uint16(OPAQUE)] * 2)

    def only(self, object_id: int) -> "SegmentedFrame":
        """The same frame without the other objects."""
        is_other = self.labels != label_of(object_id) if object_id in self.ids else True
        return replace(self, logits=np.where(self.mask & is_other, ABSENT, self.logits))

    def render(self, style: str = "overlay") -> np.ndarray:
        """The uint8 image of `movos segment --as STYLE`: RGBA for a cut-out, RGB for an overlay or ids, else grey."""
        has_ids = self.object_ids is not None
        match style:
            case "masks":
                return PALETTE.take(self.labels, axis=0) if has_ids else self.labels * np.uint8(255)
            case "soft":
                return cv2.convertScaleAbs(self.probability, alpha=255)
            case "overlay":
                return overlay(self.image, self._masks(), has_ids)
            case "cutout":
                return with_alpha(foreground(self.unmultiplied(), self.matte), self.matte.alpha)
            case "matte":
                return to_8_bits(self.matte.alpha)
        raise MovosError(f"Unknown style {style!r}. Choose from {', '.join(STYLES)}.")


@dataclass(frozen=True)
class Source:
    """A stream of frames, and what is known of where they come from.

    Args:
        count: the number of frames, which for a video is an estimate.
        files, video: the images that are read, or the video file.
        is_live: reading a frame may have to wait, as for a camera. Nothing then reads ahead.
        originals: as `frames_from`, but as uint16 in the file's own `colours`. A cut-out is made of these.
        is_deep: the file has more than 8 bits a channel.
        frames_from: reads the frames once more from an index on, if that can be done.
        index_at: the index of the first frame that starts at or after so many seconds, if that is quick to find.
        first, origin: if this is only a part of a video, its first frame's index and the time that counts as its 0.
        has_flow: the frames come with their `flow`, as from a data set's cache.
    """

    frames: Iterator[Frame]
    count: int | None = None
    files: tuple[Path, ...] = ()
    video: Path | None = None
    rate: Fraction = DEFAULT_RATE
    is_live: bool = False
    originals: Callable[[int], Iterator[Frame]] | None = None
    is_deep: bool = False
    frames_from: Callable[[int], Iterator[Frame]] | None = None
    index_at: Callable[[Fraction], int | None] | None = None
    first: int = 0
    origin: Fraction | None = None
    has_flow: bool = False


@dataclass(frozen=True, eq=False)
class Prompt:
    """All that a user has said of one object in one frame. Coordinates are pixels of the frame as it is shown.

    Args:
        mask: (H, W) bool. With clicks, it is what they correct.
        keeps_id: results show the id even if the object is alone.
        points, exclude: clicks at (x, y), on the object and off it.
        box: (left, top, right, bottom) around the object.
    """

    frame: int
    object_id: int
    mask: np.ndarray | None = None
    keeps_id: bool = False
    points: tuple[tuple[float, ...], ...] = ()
    exclude: tuple[tuple[float, ...], ...] = ()
    box: tuple[float, ...] | None = None

    @property
    def is_drawn(self) -> bool:
        """Whether a network must turn it into a mask."""
        return bool(self.points or self.exclude or self.box)
