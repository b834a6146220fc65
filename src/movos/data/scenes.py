"""Scenes for the fast refiner: three views of several objects, so that only a given mask tells which one is meant."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from movos.data.augmentation import blend, draw_colour_jitter, log_uniform, smooth_noise
from movos.data.clips import Clip, Still
from movos.data.views import View, read_still, read_uncut_object
from movos.flow.fields import pixel_grid
from movos.imaging import bounding_box, region_around, resize
from movos.io.images import read_image

VIEWS = 3
# A view's mask holds one object in each bit. The first is the focus, around which the view is cropped.
MOST_OBJECTS = 8
_MOST_PASTED = 3
_NO_JITTER = np.array([1] * 7, np.float32)


@dataclass(frozen=True)
class Placed:
    """An image with bool masks. The part of it with this (y, x) `centre` and `extent` fills the view."""

    image: np.ndarray
    masks: Sequence[np.ndarray]
    centre: np.ndarray
    extent: np.ndarray
    angle: float = 0.0
    is_mirrored: bool = False
    bend: np.ndarray | float = 0.0

    def moved(self, shift: float, deformation: float, size: int, rng: np.random.Generator) -> "Placed":
        """Both amounts are shares of the view's side."""
        return replace(
            self,
            centre=self.centre + self.extent * rng.normal(0, shift, 2),
            extent=self.extent * np.exp(rng.normal(0, 4 * deformation) + rng.normal(0, 2 * deformation, 2)),
            angle=self.angle + rng.normal(0, 6 * deformation),
            bend=deformation * rng.uniform(0.3, 1) * smooth_noise(rng, int(rng.integers(3, 9)), (size, size)),
        )

    def drawn(self, size: int, border: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """The view's image, and float32 soft masks."""
        shrink = min(1, 1.2 * size / self.extent.min())
        shape = tuple(max(1, round(side * shrink)) for side in self.image.shape[:2])
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        linear = np.array([[cos, -sin], [sin, cos]]) @ np.diag(self.extent[::-1] * [-1 if self.is_mirrored else 1, 1])
        offsets = (pixel_grid((size, size)) + 0.5) / size - 0.5 + self.bend
        places = cv2.transform(offsets.astype(np.float32), shrink * np.column_stack([linear, self.centre[::-1]])) - 0.5

        def sampled(array: np.ndarray) -> np.ndarray:
            return cv2.remap(resize(array, shape), places, None, cv2.INTER_LINEAR, borderMode=border)

        return sampled(self.image), [sampled(mask.astype(np.float32)) for mask in self.masks]


def scene_of_still(
    still: Still, segments: Sequence[np.ndarray], others: Sequence[Still], size: int, rng: np.random.Generator
) -> list[View]:
    """The first view is far from the other two, which are as near to each other as neighbouring frames."""
    image, salient = read_still(still)
    objects = [segments[index] for index in rng.permutation(len(segments))][: MOST_OBJECTS - _MOST_PASTED - 1]
    objects.insert(int(bool(objects) and rng.random() < 0.5), salient)
    base = replace(_around(image, objects, _extent_for(objects[:1], rng)), is_mirrored=bool(rng.random() < 0.5))
    far = replace(base.moved(0.06, 0.035, size, rng), is_mirrored=base.is_mirrored ^ (rng.random() < 0.3))
    near = [base.moved(log_uniform(rng, 0.003, 0.03), log_uniform(rng, 0.002, 0.015), size, rng) for _ in range(2)]

    pasted = []
    for cut_out, is_in_front in _cut_outs((image, objects[0]), others, rng):
        poses = _path_of(cut_out, size, rng)
        poses[0] = poses[0].moved(0.15, 0.03, size, rng)
        pasted.append((poses, is_in_front))
    jitter = draw_colour_jitter(rng)
    jitters = [draw_colour_jitter(rng) if rng.random() < 0.5 else jitter, jitter, jitter]
    return _views([far, *near], pasted, jitters, size)


def scene_of_clip(clip: Clip, others: Sequence[Still], size: int, rng: np.random.Generator) -> list[View]:
    """Three nearby frames, with other objects pasted in."""
    stems = list(clip.masks)
    offsets = np.arange(VIEWS) * rng.choice([1, 1, 2, 3])
    places = (rng.integers(max(1, len(stems) - offsets[-1])) + offsets).clip(max=len(stems) - 1)
    frames = []
    for place in [*places, rng.integers(len(stems))]:
        image = read_image(clip.frames[stems[place]])
        frames.append((image, clip.ground_truth(stems[place], image.shape)))
    *frames, look_alike = frames

    extent, is_mirrored = _extent_for([mask for _, mask in frames], rng), bool(rng.random() < 0.5)
    bases = [replace(_around(image, [mask], extent), is_mirrored=is_mirrored) for image, mask in frames]
    bases = [base.moved(0.015, 0, size, rng) for base in bases]
    pasted = [(_path_of(each, size, rng), is_in_front) for each, is_in_front in _cut_outs(look_alike, others, rng)]
    jitter = draw_colour_jitter(rng) if rng.random() < 0.5 else _NO_JITTER
    return _views(bases, pasted, [jitter] * VIEWS, size)


def _extent_for(masks: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """As a search region around the object, or at times as the whole frame."""
    frame = np.array(masks[0].shape, float)
    boxes = [box for mask in masks if (box := bounding_box(mask)) is not None]
    if not boxes or rng.random() < 0.15:
        return frame
    own, margin = np.max([box[2:] - box[:2] for box in boxes], axis=0), log_uniform(rng, 1.15, 2)
    return np.maximum(own + (margin - 1) * own.max(), max(0.6 * margin * own.max(), 0.3 * frame.min())).clip(max=frame)


def _around(image: np.ndarray, masks: Sequence[np.ndarray], extent: np.ndarray) -> Placed:
    box = bounding_box(masks[0])
    centre = np.array(image.shape[:2]) / 2 if box is None else (box[:2] + box[2:]) / 2
    region = region_around(centre, extent, image.shape)
    return Placed(image, masks, np.array([(side.start + side.stop) / 2 for side in region]), extent)


def _cut_outs(
    look_alike: tuple[np.ndarray, np.ndarray], others: Sequence[Still], rng: np.random.Generator
) -> list[tuple[Placed, bool]]:
    """Objects at random places, and whether each passes in front of the focus."""
    cut_outs = []
    for _ in range(rng.choice(_MOST_PASTED + 1, p=[0.3, 0.35, 0.25, 0.1])):
        kind = rng.random()
        if kind < 0.3 or not others:
            image, mask = look_alike
            image, is_in_front = cv2.transform(image, np.diag(rng.uniform(0.75, 1.15, 3))), rng.random() < 0.15
        else:
            (image, mask), is_in_front = read_uncut_object(others, rng), rng.random() < 0.5
        if kind > 0.85:
            cut_outs.append((_around(image, [_bars(mask.shape, rng)], np.full(2, 0.8 * min(mask.shape))), True))
        elif (box := bounding_box(mask)) is not None:
            extent = np.full(2, (box[2:] - box[:2]).max() / log_uniform(rng, 0.3, 0.6 if is_in_front else 0.9))
            centre = (box[:2] + box[2:]) / 2 + extent * rng.uniform(-0.4, 0.4, 2)
            cut_outs.append((Placed(image, [mask], centre, extent, is_mirrored=rng.random() < 0.5), is_in_front))
    return cut_outs


def _bars(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Poles, wires and branches, which hide thin strips of what lies behind them."""
    mask = np.zeros(shape, np.uint8)
    for _ in range(rng.integers(1, 5)):
        top, bottom = (rng.uniform(0.1, 0.9) + rng.normal(0, 0.15, 2)) * shape[1]
        thickness = max(1, round(min(shape) * log_uniform(rng, 0.008, 0.07)))
        cv2.line(mask, (round(top), 0), (round(bottom), shape[0]), [1], thickness)
    return mask > 0


def _path_of(cut_out: Placed, size: int, rng: np.random.Generator) -> list[Placed]:
    speed, deformation = log_uniform(rng, 0.005, 0.06), log_uniform(rng, 0.002, 0.012)
    return [cut_out.moved(speed, deformation, size, rng) for _ in range(VIEWS)]


def _views(
    bases: Sequence[Placed], pasted: Sequence[tuple[Sequence[Placed], bool]], jitters: Sequence[np.ndarray], size: int
) -> list[View]:
    views = []
    for index, (base, jitter) in enumerate(zip(bases, jitters, strict=True)):
        image, masks = base.drawn(size, cv2.BORDER_REFLECT)
        for poses, is_in_front in pasted:
            colours, (alpha,) = poses[index].drawn(size, cv2.BORDER_CONSTANT)
            alpha = alpha if is_in_front else alpha * (1 - masks[0])
            image, masks = blend(image, colours, alpha), [*(mask * (1 - alpha) for mask in masks), alpha]
        bits = np.packbits(np.stack(masks) > 0.5, axis=0, bitorder="little")[0]
        views.append(View(image, None, bits, np.zeros_like(bits), {"colour_jitter": jitter}))
    return views
