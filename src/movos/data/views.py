"""A view is one frame or still as the network sees it in training. A still may get a made-up next frame."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from PIL import Image

from movos.data.augmentation import blend, draw_colour_jitter, log_uniform, object_region, smooth_noise, wide_region
from movos.data.clips import Still
from movos.flow.estimators import FlowEstimator
from movos.flow.fields import pixel_grid, warp
from movos.imaging import Region, resize, resize_mask
from movos.io.images import read_image


@dataclass(frozen=True)
class View:
    """uint8 arrays of one size. In the (S, S) maps, 255 is a fully covered pixel.

    `distractors` are objects that only their stillness tells from the main one. Stills may have no `flow` image.
    `augmentation` holds what was drawn for `training.augmentation`, which applies it to a whole batch.
    """

    image: np.ndarray
    flow: np.ndarray | None
    mask: np.ndarray
    distractors: np.ndarray
    augmentation: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class ViewMaker(ABC):
    size: int = 384

    @abstractmethod
    def of_frame(self, image: np.ndarray, flow: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> View: ...

    @abstractmethod
    def of_still(
        self, still: Still, others: Sequence[Still], flow: FlowEstimator, rng: np.random.Generator
    ) -> View: ...


@dataclass(frozen=True)
class PaperViews(ViewMaker):
    """Section III-F: squashed to a square, then flipped both ways at random. Flow is flipped as a plain image."""

    def of_frame(self, image: np.ndarray, flow: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> View:
        return self._view(image, flow, mask, Image.Resampling.NEAREST, rng)

    def of_still(self, still: Still, others: Sequence[Still], flow: FlowEstimator, rng: np.random.Generator) -> View:
        return self._view(read_image(still.image), None, still.object_ids() > 0, Image.Resampling.BICUBIC, rng)

    def _view(
        self,
        image: np.ndarray,
        flow: np.ndarray | None,
        mask: np.ndarray,
        mask_filter: Image.Resampling,
        rng: np.random.Generator,
    ) -> View:
        flips = rng.random(2) < 0.5

        def resized(array: np.ndarray, method: Image.Resampling = Image.Resampling.BICUBIC) -> np.ndarray:
            return np.asarray(Image.fromarray(array).resize((self.size, self.size), method))

        mask = (resized(mask.astype(np.uint8) * 255, mask_filter) >= 128).astype(np.uint8) * 255
        return View(
            resized(image), None if flow is None else resized(flow), mask, np.zeros_like(mask), {"flips": flips}
        )


@dataclass(frozen=True)
class Layer:
    """An object on a full-size canvas: (S, S, 3) uint8 colours and (S, S) float32 alpha."""

    image: np.ndarray
    alpha: np.ndarray
    is_main: bool


@dataclass(frozen=True)
class VariedViews(ViewMaker):
    """`crowd_share` of stills get distractors, and `scenery_share` are only a background for other objects."""

    crowd_share: float = 0.3
    scenery_share: float = 0.15

    def of_frame(self, image: np.ndarray, flow: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> View:
        region = object_region(mask, rng) if rng.random() < 0.5 else wide_region(mask.shape, rng, least=0.8)
        arrays = image, resize(flow, mask.shape), mask.astype(np.uint8) * 255
        image, flow, mask = self._cut(arrays, region, rng)
        return View(image, flow, mask, np.zeros_like(mask), {"colour_jitter": draw_colour_jitter(rng)})

    def of_still(self, still: Still, others: Sequence[Still], flow: FlowEstimator, rng: np.random.Generator) -> View:
        image, mask = read_still(still)
        kind = rng.random()
        is_scenery, is_crowd = kind < self.scenery_share, kind > 1 - self.crowd_share
        if is_scenery:
            choices = [wide_region(mask.shape, rng, 0.45, 0.9) for _ in range(6)]
            region = min(choices, key=lambda choice: mask[choice].mean())
        elif rng.random() < 0.4:
            region = object_region(mask, rng)
        else:
            region = wide_region(mask.shape, rng, 0.9, 1.4)
        image, soft_mask = self._cut((image, mask.astype(np.uint8) * 255), region, rng)
        own = Layer(image, soft_mask.astype(np.float32) / 255, is_main=not is_scenery)

        layers, distractor_count = [own], 0
        if is_crowd or is_scenery:
            distractor_count = int(rng.integers(1, 5) if is_crowd else rng.integers(0, 4))
        for _ in range(distractor_count):
            # Most distractors stand behind. The rest hide a part of the object.
            layers.insert(0 if is_crowd and rng.random() < 0.92 else len(layers), self._cut_out(others, rng))
        if is_scenery:
            layers.append(replace(self._cut_out(others, rng), is_main=True))

        # Flow is coarser in a zoomed crop than in a whole frame.
        flow_size = (round(self.size * log_uniform(rng, 0.4, 1)),) * 2
        first = flatten(image, layers)
        second = next_frame(erase(image, own.alpha), layers, self.size / flow_size[0], rng)
        flow_image = resize(flow.image(resize(first, flow_size), resize(second, flow_size)), soft_mask.shape)
        mask, distractors = visible(layers, main=True), visible(layers, main=False)
        return View(first, flow_image, mask, distractors, {"colour_jitter": draw_colour_jitter(rng)})

    def _cut(self, arrays: Sequence[np.ndarray], region: Region, rng: np.random.Generator) -> list[np.ndarray]:
        cuts = [resize(array[region], (self.size, self.size)) for array in arrays]
        return [cv2.flip(cut, 1) for cut in cuts] if rng.random() < 0.5 else cuts

    def _cut_out(self, stills: Sequence[Still], rng: np.random.Generator) -> Layer:
        """Some other still's object, at a random place and size."""
        image, mask = read_uncut_object(stills, rng)
        left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
        scale = self.size * log_uniform(rng, 0.2, 0.7) / max(width, height, mask.shape[0] / 4)
        size = (max(1, round(mask.shape[0] * scale)), max(1, round(mask.shape[1] * scale)))
        shift = self.size * rng.uniform(0.1, 0.9, 2) - scale * np.array([left + width / 2, top + height / 2])
        placement, canvas = np.column_stack([np.eye(2), shift.round()]), (self.size, self.size)
        alpha = cv2.warpAffine(resize(mask.astype(np.float32), size), placement, canvas)
        return Layer(cv2.warpAffine(resize(image, size), placement, canvas), alpha, is_main=False)


def read_still(still: Still) -> tuple[np.ndarray, np.ndarray]:
    image = read_image(still.image)
    return image, resize_mask(still.object_ids() > 0, image.shape)


def read_uncut_object(stills: Sequence[Still], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random still's image and mask. An object that its image cuts off would show a straight edge once pasted."""
    for _ in range(4):
        image, mask = read_still(stills[int(rng.integers(len(stills)))])
        left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
        if min(left, top) > 0 and left + width < mask.shape[1] and top + height < mask.shape[0]:
            break
    return image, mask


def flatten(background: np.ndarray, layers: Sequence[Layer]) -> np.ndarray:
    for layer in layers:
        background = blend(background, layer.image, layer.alpha)
    return background


def visible(layers: Sequence[Layer], main: bool) -> np.ndarray:
    """The (S, S) uint8 soft mask of the main objects, or of the others, less what later layers hide."""
    mask = np.zeros_like(layers[0].alpha)
    for layer in layers:
        mask += layer.alpha * ((layer.is_main == main) - mask)
    return cv2.convertScaleAbs(mask, alpha=255)


def erase(image: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Fills an object's place with the colours around it, so that it leaves no ghost when it moves."""
    outside = 1 - alpha
    total = cv2.blur(image * outside[..., None], (25, 25))
    surroundings = cv2.convertScaleAbs(total / (cv2.blur(outside, (25, 25))[..., None] + 1e-3))
    return blend(image, surroundings, alpha)


def next_frame(background: np.ndarray, layers: Sequence[Layer], pixel: float, rng: np.random.Generator) -> np.ndarray:
    """The scene a moment later. Speeds are in units of `pixel`, the size of a pixel to the flow estimator."""
    size, speed = background.shape, pixel * log_uniform(rng, 1.5, 9)
    camera = _rigid(size, pixel * log_uniform(rng, 0.1, 5), rng)
    # Parallax, and at times water or leaves, which no camera model removes.
    camera += smooth_noise(rng, 3, size) * (speed * log_uniform(rng, 0.01, 0.2))
    scenery = camera
    if rng.random() < 0.25:
        region = smooth_noise(rng, 4, size, 1).clip(0, 1)
        scenery = camera + region * smooth_noise(rng, int(rng.integers(6, 24)), size) * (speed * rng.uniform(0.1, 0.5))
    moved = []
    for layer in layers:
        own_speed = speed * (1 if layer.is_main else log_uniform(rng, 0.02, 0.3))
        limbs = smooth_noise(rng, int(rng.integers(4, 14)), size) * (own_speed * rng.uniform(0, 0.55))
        flow = camera + _rigid(size, own_speed * rng.uniform(0.4, 1), rng) + limbs
        moved.append(Layer(warp(layer.image, -flow), warp(layer.alpha, -flow), layer.is_main))
    return flatten(warp(background, -scenery), moved)


def _rigid(size: tuple[int, ...], speed: float, rng: np.random.Generator) -> np.ndarray:
    """A shift of `speed` pixels in any direction, with a little turning and zooming."""
    direction = rng.uniform(0, 2 * np.pi)
    linear = rng.normal(0, 0.6 * speed / max(size[:2]), (2, 2))
    shift = speed * np.array([np.cos(direction), np.sin(direction)]) - linear @ [size[1] / 2, size[0] / 2]
    return cv2.transform(pixel_grid(size), np.column_stack([linear, shift]))
