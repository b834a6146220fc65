"""What the page shows of a frame."""

import threading
from fractions import Fraction
from functools import lru_cache

import cv2
import numpy as np

from movos.imaging import limit_side
from movos.io.backgrounds import Background, Player
from movos.io.images import encode_image
from movos.io.layers import Layers
from movos.methods.matting import Matting
from movos.types import ABSENT, Frame


class Painter:
    def __init__(self, device: str, engine: str) -> None:
        self._device, self._engine, self._lock = device, engine, threading.Lock()
        self._playing: tuple[str, Fraction, Player | None] | None = None

    def picture(
        self, frame: Frame, labels: np.ndarray | None, view: str, longest: int, behind: str, edge: list[float]
    ) -> bytes:
        """A JPEG. `view` is a style or `background`, and `edge` is (grow, shrink, feather) in the source's pixels."""
        image = limit_side(frame.image, longest)
        if labels is None and view == "overlay":
            return encode_image(image, ".jpg").tobytes()
        scale, size = image.shape[1] / frame.image.shape[1], image.shape[1::-1]
        labels = cv2.resize(
            np.zeros((1, 1), np.uint8) if labels is None else labels, size, interpolation=cv2.INTER_NEAREST_EXACT
        )
        grow, shrink, feather = (scale * each for each in edge)
        matting = Matting(grow, shrink, feather, device=self._device, engine=self._engine)
        result = Frame(image).with_masks(np.where(labels, -ABSENT, ABSENT), object_ids=labels, matting=matting)
        if view in {"cutout", "background"}:
            picture = (
                _checkerboard(image.shape) if view == "cutout" else self._background(behind, frame.time, image.shape)
            )
            layers = Layers(result, "cutout", has_background=True, picture=picture)
            return encode_image(layers.for_video().image, ".jpg").tobytes()
        return encode_image(result.render(view), ".jpg").tobytes()

    def _background(self, name: str, time: Fraction, shape: tuple[int, ...]) -> np.ndarray | None:
        with self._lock:
            # A player only goes forwards.
            goes_on = self._playing and self._playing[0] == name and self._playing[1] <= time
            player = self._playing[2] if self._playing and goes_on else Background.named(name).player()
            self._playing = name, time, player
            return player(time, shape) if player else None


@lru_cache(2)
def _checkerboard(shape: tuple[int, ...]) -> np.ndarray:
    rows, columns = np.indices(shape[:2]) // max(max(shape) // 80, 4)
    return np.dstack([np.where((rows + columns) % 2, np.uint8(150), np.uint8(105))] * 3)
