"""Going through frames in one direction, after one object or several."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from movos.media.logits import to_frame
from movos.media.segmentation import Segmentation
from movos.media.windows import Window, bounding_box, whole
from movos.tracking.camera import Camera, framing, is_cut_off, union
from movos.tracking.sam import Features, Memory, Sam
from movos.tracking.track import ABSENT, Sighting, Track, choose


class View(NamedTuple):
    """A window of a frame, encoded. All objects and all passes share it."""

    window: Window
    features: Features

    @classmethod
    def of(cls, sam: Sam, image: np.ndarray, box: np.ndarray | None, widening: float = 1) -> "View":
        window = framing(box, image.shape, widening * sam.settings.margin)
        return cls(window, sam.encode(image[window]))


@dataclass(frozen=True)
class Found:
    """Each object's logits over `window`, at SAM's own resolution."""

    window: Window
    logits: Sequence[np.ndarray]

    def on(self, image: np.ndarray, ids: Sequence[int] = (1,)) -> Segmentation:
        logits, labels = np.full(image.shape[:2], ABSENT), np.zeros(image.shape[:2], np.uint8)
        best = logits[self.window]
        for number, small in zip(ids, self.logits, strict=True):
            own = to_frame(small, best.shape)
            if len(ids) > 1:
                labels[self.window][own > best] = number
            np.maximum(best, own, out=best)
        return Segmentation(image, logits, object_ids=labels if len(ids) > 1 else None)

    def box(self) -> np.ndarray | None:
        """Around all objects, in the frame's pixels, or None if any is missing."""
        boxes = [box for each in self.logits if (box := bounding_box(each > 0)) is not None]
        if len(boxes) < len(self.logits):
            return None
        starts, stops = np.array([[side.start, side.stop] for side in self.window]).T
        return (union(boxes).reshape(2, 2) * (stops - starts) / self.logits[0].shape + starts).ravel()


class Pursuit:
    """`references` are those of each object, and `box` is where the objects are in the frame before the first."""

    def __init__(self, sam: Sam, references: Sequence[Sequence[Memory]], box: np.ndarray | None) -> None:
        self.sam, self.camera = sam, Camera()
        self.tracks = [Track(sam, own) for own in references]
        self.camera.saw(box)

    def step(self, index: int, image: np.ndarray, view: View | None = None) -> Found:
        """`view` is this frame, if it has been encoded before."""
        expected = self.camera.expected()
        view = view or View.of(self.sam, image, expected)
        sightings, found = self._look(index, view)
        box = found.box()
        if view.window != whole(image.shape) and (box is None or is_cut_off(box, view.window, image.shape)):
            wider = None if box is None else union([box, box if expected is None else expected])
            view = View.of(self.sam, image, wider, widening=1.15)
            sightings, found = self._look(index, view)
        for track, sighting in zip(self.tracks, sightings, strict=True):
            track.remember(index, view.features, sighting)
        self.camera.saw(found.box())
        return found

    def _look(self, index: int, view: View) -> tuple[list[Sighting], Found]:
        sightings = [choose(track.offers(index, view.features)) for track in self.tracks]
        return sightings, Found(view.window, [sighting.logits for sighting in sightings])
