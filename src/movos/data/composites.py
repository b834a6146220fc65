"""Generated pictures with true alpha: shapes with fur, hair, leaves, defocus and motion blur, over dead leaves.

Dead leaves are discs of all sizes that hide each other, and have much the same statistics as photographs. So the
matting network needs no data set, and its weights carry no one's terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from movos.data.augmentation import blend, log_uniform, smooth_noise
from movos.data.clips import Still
from movos.data.examples import Example
from movos.flow.fields import warp
from movos.io.images import read_image
from movos.models.matting_guide import in_cells, side_colours, signed_distance

_SIDE, _CELL = 320, 2
# OpenCV draws at positions with so many bits after the point.
_SHIFT = 3


@dataclass
class CompositeExamples:
    """An example has an `image` of `size` pixels, its true `alpha`, and the guide of a rough mask of that.

    Drawing is slow, so examples recombine so many `subjects` and `textures`. Any `stills` serve as textures too.
    """

    stills: Sequence[Still]
    seed: int
    size: int = 160
    subjects: int = 1500
    textures: int = 600
    clips: Any = None
    flows: Any = None

    def prepare(self, device: str) -> None:
        """There is nothing to store."""

    def __getitem__(self, index: int) -> Example:
        rng = np.random.default_rng([self.seed, index])
        subject = _subject(self.seed, int(rng.integers(self.subjects)))
        image, alpha = composite(subject, self._texture(rng), self._texture(rng), self.size, rng)
        cells, distance = in_cells(image, _CELL), signed_distance(in_cells(rough_mask(alpha, rng), _CELL))
        guide = {"cells": cells, "distance": distance, "side_colours": side_colours(cells, distance)}
        return {"image": image, "alpha": alpha, **guide}

    def _texture(self, rng: np.random.Generator) -> np.ndarray:
        if self.stills:
            return read_image(self.stills[int(rng.integers(len(self.stills)))].image)
        return _dead_leaves(self.seed, int(rng.integers(self.textures)))


def composite(
    subject: np.ndarray, front: np.ndarray, back: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 image and its float32 alpha, from a `draw_subject` and two uint8 textures, as a camera would see them."""
    edge = np.argwhere(cv2.morphologyEx(subject[::8, ::8, 0], cv2.MORPH_GRADIENT, np.ones((2, 2))) > 60)
    centre = 8 * edge[rng.integers(len(edge)), ::-1] if len(edge) else np.full(2, _SIDE / 2)
    layer = _view(subject, centre + rng.normal(0, size / 8, 2), log_uniform(rng, 0.7, 1.5), size, rng)
    layer = _blurred(layer.astype(np.float32) / 255, rng)
    alpha, shade = cv2.split(layer)

    palette = _base_colour(rng)
    other = palette + rng.normal(0, 20, 3) if rng.random() < 0.25 else _base_colour(rng)
    front, back = _recoloured(front, palette, size, rng), _recoloured(back, other, size, rng)
    # Either side may have patches in the other's colours, so that colour alone never decides.
    if rng.random() < 0.35:
        back = blend(back, front[::-1].copy(), _patches(size, rng))
    if rng.random() < 0.3:
        front = blend(front, back[::-1].copy(), _patches(size, rng))
    if rng.random() < 0.35:
        # A tyre, a collar or a fringe has its own colour, and is no background.
        trim = _along_edge(1 - alpha, rng)
        front = blend(front, front * 0.3 + _base_colour(rng).astype(np.float32) - 40, trim)
    # Light from behind, or the shade of a surface that turns away, changes a subject's rim.
    rim = 1 - cv2.GaussianBlur(alpha, (0, 0), log_uniform(rng, 1, 6))
    lighting = 1 + rng.uniform(0, 1.2) * (shade - 0.5) + rng.normal(0, 0.35) * rim
    front = cv2.GaussianBlur(front, (0, 0), log_uniform(rng, 0.4, 2)) * cv2.merge([lighting] * 3)
    back = cv2.GaussianBlur(back, (0, 0), log_uniform(rng, 0.4, 4) if rng.random() < 0.6 else 0.4)
    if rng.random() < 0.25:
        back *= 1 - rng.uniform(0.2, 0.8) * _along_edge(alpha, rng)[..., None]  # The subject's shadow.
    return _photographed(blend(back.clip(0, 255), front.clip(0, 255), alpha), rng), alpha


def rough_mask(alpha: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As a segmenter gives it, in 0 and 255: rounded, a little off, and often without the strands or the gaps."""
    roughness = log_uniform(rng, 1, 9)
    smooth = cv2.GaussianBlur(alpha, (0, 0), roughness * rng.uniform(0.5, 1.2))
    bends = smooth_noise(rng, int(rng.integers(3, 12)), alpha.shape) * (roughness * rng.uniform(0.1, 0.5))
    return (warp(smooth, bends) > rng.uniform(0.25, 0.72)) * np.uint8(255)


def _patches(size: int, rng: np.random.Generator) -> np.ndarray:
    noise = smooth_noise(rng, round(log_uniform(rng, 4, 60)), (size, size), 1)[..., 0]
    return ((noise - rng.uniform(0.4, 1.4)) * log_uniform(rng, 1.5, 12)).clip(0, 1)


def _along_edge(side: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Patchy stripes beside the edge of one `side`, from 0 to 1."""
    nearness = cv2.blur(side, (round(log_uniform(rng, 5, 40)),) * 2)
    patches = smooth_noise(rng, 4, side.shape, 1)[..., 0]
    return ((nearness - 0.25 + 0.15 * patches.clip(max=1)) * log_uniform(rng, 4, 30)).clip(0, 1)


def _view(image: np.ndarray, centre: np.ndarray, zoom: float, size: int, rng: np.random.Generator) -> np.ndarray:
    placement = cv2.getRotationMatrix2D(tuple(map(float, centre)), rng.uniform(0, 360), zoom)
    placement[:, 2] += size / 2 - centre
    return cv2.warpAffine(image, placement, (size, size), borderMode=cv2.BORDER_REFLECT)


def _blurred(layer: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.15:
        length, angle = log_uniform(rng, 3, 22), rng.uniform(0, np.pi)
        ends = 12 + np.outer([-1, 1], [np.cos(angle), np.sin(angle)]) * length / 2
        kernel = _drawn(np.zeros((25, 25), np.uint8), [ends], 255).astype(np.float32)
        layer = cv2.filter2D(layer, -1, kernel / kernel.sum())
    defocus = log_uniform(rng, 1, 3.5) if rng.random() < 0.15 else rng.uniform(0.2, 0.8)
    return cv2.GaussianBlur(layer, (0, 0), defocus).clip(0, 1)


def _base_colour(rng: np.random.Generator) -> np.ndarray:
    """Mostly dull, as in photographs, and at times as strong as a green screen."""
    return (rng.uniform(15, 215) + rng.normal(0, log_uniform(rng, 8, 110), 3)).clip(0, 255)


def _recoloured(texture: np.ndarray, colour: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    view = _view(texture, rng.uniform(0, texture.shape[1::-1]), log_uniform(rng, 0.6, 2.5), size, rng)
    contrast = rng.uniform(0, 0.1) if rng.random() < 0.1 else rng.uniform(0.25, 1.7)
    gains = contrast * rng.permutation(np.eye(3)) * (0.3 + colour[:, None] / 180)
    offsets = colour - gains @ cv2.mean(view)[:3]
    return cv2.transform(view.astype(np.float32), np.column_stack([gains, offsets]))


def _photographed(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With sharpening, noise and compression."""
    if rng.random() < 0.25:
        image = image + rng.uniform(0, 0.8) * (image - cv2.GaussianBlur(image, (0, 0), rng.uniform(0.8, 2)))
    noise = rng.standard_normal((*image.shape[:2], 1), np.float32) * log_uniform(rng, 0.3, 4)
    pixels = cv2.convertScaleAbs((image + noise).clip(min=0))
    if rng.random() < 0.55:
        _, stored = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 98))])
        return np.asarray(cv2.imdecode(stored, cv2.IMREAD_COLOR))
    return pixels


@lru_cache(4096)
def _dead_leaves(seed: int, number: int) -> np.ndarray:
    rng = np.random.default_rng([seed, number, 1])
    image, count = np.full((_SIDE, _SIDE, 3), 128, np.uint8), round(log_uniform(rng, 30, 6000))
    radii = (2 / rng.uniform(0.0003, 1, count) ** 0.5 * log_uniform(rng, 1, 5)).clip(max=110)
    hues = rng.normal(0, log_uniform(rng, 5, 45), (int(rng.integers(2, 7)), 3))
    colours = (128 + rng.normal(0, 42, (count, 1)) + hues[rng.integers(len(hues), size=count)]).clip(0, 255)
    stretch, direction, disorder = log_uniform(rng, 1, 4), rng.uniform(0, 180), log_uniform(rng, 3, 180)
    for radius, colour, centre in zip(radii, colours.tolist(), rng.uniform(0, _SIDE, (count, 2)), strict=True):
        leaf = centre.tolist(), (2 * radius * stretch, 2 * radius / stretch), rng.normal(direction, disorder)
        if radius > 12 and rng.random() < 0.5:
            cv2.fillConvexPoly(image, cv2.boxPoints(leaf).astype(np.int32), colour, cv2.LINE_AA)
        else:
            cv2.ellipse(image, leaf, colour, cv2.FILLED, cv2.LINE_AA)
    if rng.random() < 0.5:
        # Grass, twigs and joints look much like hair.
        length, total = log_uniform(rng, 4, 200), log_uniform(rng, 500, 30_000)
        for _ in range(4):
            angles = np.radians(rng.normal(direction, disorder, 1 + int(total / length / 4)))
            starts = rng.uniform(0, _SIDE, (len(angles), 2))
            lines = np.stack([starts, starts + length * np.stack([np.cos(angles), np.sin(angles)], axis=1)], axis=1)
            colour = (128 + rng.normal(0, 70) + hues[rng.integers(len(hues))]).clip(0, 255)
            _drawn(image, lines, colour.tolist(), round(log_uniform(rng, 0.6, 3)))
    grain = sum(smooth_noise(rng, cells, image.shape, 1) * log_uniform(rng, 0.02, 0.15) for cells in (4, 12, 40, 140))
    return (warp(image, smooth_noise(rng, 25, image.shape) * rng.uniform(0, 3)) * (1 + grain)).clip(0, 255).astype("u1")


@lru_cache(4096)
def _subject(seed: int, number: int) -> np.ndarray:
    return draw_subject(np.random.default_rng([seed, number, 2]))


def draw_subject(rng: np.random.Generator) -> np.ndarray:
    """(H, W, 2) uint8: alpha, and the shade of each strand. It is drawn at twice its size, for finer hairs."""
    shape = (2 * _SIDE,) * 2
    field = smooth_noise(rng, int(rng.integers(3, 6)), (_SIDE,) * 2, 1)[..., 0]
    field += smooth_noise(rng, int(rng.integers(8, 24)), field.shape, 1)[..., 0] * rng.uniform(0, 0.25)
    field -= np.quantile(field[::8, ::8], rng.uniform(0.45, 0.7))
    outlines, _ = cv2.findContours((cv2.resize(field, shape) > 0).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    if rng.random() < 0.25:
        outlines = [cv2.approxPolyDP(each, 14, closed=True) for each in outlines]
    alpha, shade = cv2.fillPoly(np.zeros(shape, np.uint8), outlines, [255]), np.full(shape, 128, np.uint8)

    # Each kind: its chance, and the ranges of its strands' length, thickness and number in 100 pixels of the edge.
    fur, hair = (0.35, (6, 35), (1, 1.5), (40, 300)), (0.3, (30, 130), (1, 1.5), (8, 130))
    twigs, leaves = (0.08, (20, 90), (2, 6), (2, 20)), (0.2, (30, 140), (8, 36), (0.5, 5))
    for chance, *ranges in (leaves, twigs, fur, hair):
        if rng.random() < chance:
            length, thickness, density = (log_uniform(rng, *each) for each in ranges)
            strands = _strands(field, length, density, rng)
            for bunch in np.array_split(strands, 6):
                opacity = rng.uniform(0.35, 1) if thickness < 2 else 1
                cover = _drawn(
                    np.zeros(shape, np.uint8), bunch, 255 * opacity, round(thickness * rng.uniform(0.7, 1.2))
                )
                alpha = cv2.add(alpha, cv2.multiply(cover, 255 - alpha, scale=1 / 255))
                _drawn(shade, bunch, rng.normal(128, 55), max(1, round(thickness)))
    return in_cells(cv2.merge([alpha, shade]), 2)


def _strands(field: np.ndarray, length: float, density: float, rng: np.random.Generator) -> np.ndarray:
    """(N, 7, 2) paths at twice the field's size. They start near its zero line, and neighbours grow alike, in tufts."""
    slope = np.stack(np.gradient(field)[::-1], axis=-1)
    depth = field / (np.hypot(slope[..., 0], slope[..., 1]) + 1e-6)
    patches, tufts = (smooth_noise(rng, cells, field.shape) for cells in (4, int(rng.integers(10, 45))))
    reach = 2 + length / 6
    places = np.argwhere((depth > 0) & (depth < reach) & (patches[..., 0] > rng.uniform(-2.5, 0)))
    if not len(places):
        return np.zeros((0, 7, 2))
    roots = places[rng.integers(len(places), size=min(round(density * len(places) / reach / 50), 5000))]
    at, count = tuple(roots.T), len(roots)
    lean = rng.normal(0, 0.7) + rng.uniform(0, 0.6) * tufts[at][:, 0] + rng.normal(0, rng.uniform(0.05, 0.4), count)
    curl = rng.uniform(0, 0.3) * (patches[at][:, 1] + tufts[at][:, 0] / 2 + rng.normal(0, 0.5, count))
    angles = (np.arctan2(slope[at][:, 1], slope[at][:, 0]) + np.pi + lean)[:, None] + curl[:, None] * np.arange(7)
    lengths = length * np.exp(0.25 * tufts[at][:, 1] + rng.normal(-0.1, 0.35, count))
    steps = np.stack([np.cos(angles), np.sin(angles)], axis=-1) * lengths[:, None, None] / 6
    return 2 * roots[:, None, ::-1] + steps.cumsum(1) - steps[:, :1]


def _drawn(canvas: np.ndarray, paths: Any, colour: Any, thickness: int = 1) -> np.ndarray:
    points = list((np.asarray(paths) * 2**_SHIFT).astype(np.int32))
    return cv2.polylines(canvas, points, False, colour, max(thickness, 1), cv2.LINE_AA, _SHIFT)
