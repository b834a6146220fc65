"""What goes from the decoder, through a method, to the writer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from movos.colours import SCREEN, Colours
from movos.errors import MovosError
from movos.imaging import sigmoid
from movos.rendering import PALETTE, STYLES, cut_out, overlay

# For frames that come with no timing. It is the rate of DAVIS.
DEFAULT_RATE = Fraction(24)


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

    def without_masks(self) -> "Frame":
        return Frame(**{each.name: getattr(self, each.name) for each in fields(Frame)})

    def with_masks(self, logits: np.ndarray, **details: Any) -> "SegmentedFrame":
        return SegmentedFrame(**vars(self.without_masks()), logits=logits, **details)


@dataclass(frozen=True, eq=False, kw_only=True)
class SegmentedFrame(Frame):
    """A frame with its masks, which is what every method gives.

    Args:
        logits: (H, W) float32, of any object against the background.
        object_ids: (H, W) uint8, the likeliest object of each pixel. None for a lone object that was given no id.
        confidence, selected: from output selection, the confidence with `flow` and with `image`, and which was taken.
    """

    logits: np.ndarray
    object_ids: np.ndarray | None = None
    confidence: dict[str, float] = field(default_factory=dict)
    selected: str | None = None

    @cached_property
    def mask(self) -> np.ndarray:
        """(H, W) bool, for all objects together."""
        return self.logits > 0

    @cached_property
    def labels(self) -> np.ndarray:
        """(H, W) uint8: 0 for the background, and else the object's id. A lone object is 1."""
        return self.mask.astype(np.uint8) if self.object_ids is None else self.object_ids * self.mask

    @cached_property
    def ids(self) -> list[int]:
        """The objects that are in this frame."""
        if self.object_ids is None:
            return [1] if self.mask.any() else []
        areas = cv2.calcHist([self.labels], [0], None, [256], [0, 256])
        return [each for each in np.flatnonzero(areas).tolist() if each]

    @cached_property
    def probability(self) -> np.ndarray:
        """(H, W) float32 in [0, 1]."""
        return sigmoid(self.logits)

    def render(self, style: str = "overlay") -> np.ndarray:
        """The uint8 image of `movos segment --as STYLE`: RGBA for a cut-out, RGB for an overlay or ids, else grey."""
        has_ids = self.object_ids is not None
        match style:
            case "masks":
                return PALETTE.take(self.labels, axis=0) if has_ids else self.labels * np.uint8(255)
            case "soft":
                return cv2.convertScaleAbs(self.probability, alpha=255)
            case "overlay":
                return overlay(self.image, self.labels, self.ids, has_ids)
            case "cutout":
                colours = self.image
                if self.alpha is not None:
                    colours = cv2.divide(colours, cv2.merge([self.alpha] * 3), scale=255)
                return cut_out(colours, self.logits, self.alpha)
        raise MovosError(f"Unknown style {style!r}. Choose from {', '.join(STYLES)}.")


@dataclass(frozen=True)
class Source:
    """A stream of frames, and what is known of where they come from.

    Args:
        count: the number of frames, which for a video is an estimate.
        files, video: the images that are read, or the video file.
        is_live: reading a frame may have to wait, as for a camera. Nothing then reads ahead.
        originals: reads the frames once more, as uint16 in the file's own `colours`. A cut-out is made of these.
        is_deep: the file has more than 8 bits a channel.
        reopen: gives the same source from its start, if it can be read twice.
        has_flow: the frames come with their `flow`, as from a data set's cache.
    """

    frames: Iterator[Frame]
    count: int | None = None
    files: tuple[Path, ...] = ()
    video: Path | None = None
    rate: Fraction = DEFAULT_RATE
    is_live: bool = False
    originals: Callable[[], Iterator[Frame]] | None = None
    is_deep: bool = False
    reopen: "Callable[[], Source] | None" = None
    has_flow: bool = False


@dataclass(frozen=True, eq=False)
class Prompt:
    """An object's (H, W) bool mask in one frame. With `keeps_id`, results show the id even if the object is alone."""

    frame: int
    object_id: int
    mask: np.ndarray
    keeps_id: bool = False
