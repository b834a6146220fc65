"""The views that the fast preset trains on: wide and zoomed crops, and stills set in motion among bystanders."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from movos.data.animation import Layer, erase, flatten, next_frame, visible
from movos.data.augmentation import log_uniform, object_window, vary_look, wide_window
from movos.data.clips import Still
from movos.data.views import View, ViewMaker
from movos.flow.estimators import FlowEstimator
from movos.media.pictures import read_picture
from movos.media.resizing import resize, resize_mask
from movos.media.windows import Window


@dataclass(frozen=True)
class VariedViews(ViewMaker):
    """`crowd_share` of stills get bystanders around their object, and `scenery_share` are only a set for others."""

    crowd_share: float = 0.3
    scenery_share: float = 0.15

    def of_frame(self, image: np.ndarray, flow: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> View:
        window = object_window(mask, rng) if rng.random() < 0.5 else wide_window(mask.shape, rng, least=0.8)
        arrays = image, resize(flow, mask.shape), mask.astype(np.uint8) * 255
        image, flow, mask = self._cut(arrays, window, rng)
        return View(vary_look(image, rng), flow, mask, np.zeros_like(mask))

    def of_still(self, still: Still, others: Sequence[Still], flow: FlowEstimator, rng: np.random.Generator) -> View:
        image, mask = _read(still)
        kind = rng.random()
        is_scenery, is_crowd = kind < self.scenery_share, kind > 1 - self.crowd_share
        if is_scenery:
            choices = [wide_window(mask.shape, rng, 0.45, 0.9) for _ in range(6)]
            window = min(choices, key=lambda choice: mask[choice].mean())
        elif rng.random() < 0.4:
            window = object_window(mask, rng)
        else:
            window = wide_window(mask.shape, rng, 0.9, 1.4)
        image, cover = self._cut((image, mask.astype(np.uint8) * 255), window, rng)
        own = Layer(image, cover.astype(np.float32) / 255, is_main=not is_scenery)

        layers = [own]
        for _ in range(int(rng.integers(1, 5)) if is_crowd else int(rng.integers(0, 4)) if is_scenery else 0):
            # Most bystanders stand behind. The rest hide a part of the object.
            layers.insert(0 if is_crowd and rng.random() < 0.92 else len(layers), self._cut_out(others, rng))
        if is_scenery:
            layers.append(replace(self._cut_out(others, rng), is_main=True))

        # Flow is coarser in a zoomed crop than in a whole frame.
        flow_size = (round(self.size * log_uniform(rng, 0.4, 1)),) * 2
        first = flatten(image, layers)
        second = next_frame(erase(image, own.alpha), layers, self.size / flow_size[0], rng)
        picture = resize(flow.picture(resize(first, flow_size), resize(second, flow_size)), cover.shape)
        return View(vary_look(first, rng), picture, visible(layers, main=True), visible(layers, main=False))

    def _cut(self, arrays: Sequence[np.ndarray], window: Window, rng: np.random.Generator) -> list[np.ndarray]:
        cuts = [resize(array[window], (self.size, self.size)) for array in arrays]
        return [cv2.flip(cut, 1) for cut in cuts] if rng.random() < 0.5 else cuts

    def _cut_out(self, stills: Sequence[Still], rng: np.random.Generator) -> Layer:
        """Some other still's object, at a random place and size."""
        for _ in range(4):
            image, mask = _read(stills[int(rng.integers(len(stills)))])
            left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
            # An object that its picture cuts off would show a straight edge.
            if min(left, top) > 0 and left + width < mask.shape[1] and top + height < mask.shape[0]:
                break
        scale = self.size * log_uniform(rng, 0.2, 0.7) / max(width, height, mask.shape[0] / 4)
        size = (max(1, round(mask.shape[0] * scale)), max(1, round(mask.shape[1] * scale)))
        shift = self.size * rng.uniform(0.1, 0.9, 2) - scale * np.array([left + width / 2, top + height / 2])
        placement, canvas = np.column_stack([np.eye(2), shift.round()]), (self.size, self.size)
        alpha = cv2.warpAffine(resize(mask.astype(np.float32), size), placement, canvas)
        return Layer(cv2.warpAffine(resize(image, size), placement, canvas), alpha, is_main=False)


def _read(still: Still) -> tuple[np.ndarray, np.ndarray]:
    image = read_picture(still.image)
    return image, resize_mask(still.object_ids() > 0, image.shape)
