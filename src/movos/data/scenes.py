"""Drawing a generated scene: textured shapes in front of a moving camera."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from movos.data.augmentation import smooth_noise
from movos.flow.warping import pixel_grid


@dataclass(frozen=True)
class Shape:
    texture: np.ndarray
    outline: np.ndarray

    @classmethod
    def random(cls, radius: float, saturation: int, size: int, rng: np.random.Generator) -> "Shape":
        angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
        waves = sum(rng.uniform(0, 0.4 / lobes) * np.cos(lobes * angles + rng.uniform(0, 7)) for lobes in range(2, 7))
        outline = size / 2 + (radius * (1 + waves) * np.array([np.cos(angles), np.sin(angles)])).T
        filled = cv2.fillPoly(np.zeros((size, size), np.uint8), [outline.round().astype(np.int32)], [255])
        return cls(_texture((size, size), saturation, rng), filled)

    def paint(self, image: np.ndarray, centre: np.ndarray, degrees: float) -> np.ndarray:
        """Draws itself on `image`, and returns exactly the pixels that it covered."""
        middle = len(self.outline) / 2
        placement = cv2.getRotationMatrix2D((middle, middle), degrees, 1)
        placement[:, 2] += centre - middle
        covered = cv2.warpAffine(self.outline, placement, image.shape[1::-1]) >= 128
        image[covered] = cv2.warpAffine(self.texture, placement, image.shape[1::-1])[covered]
        return covered


def draw_scene(frames: int, size: int, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields 4:3 pictures, `size` high, with their masks.

    The main object moves by itself. Distractors are fixed to the scenery, and tend to be smaller and paler.
    """
    shape, extent = (size, size * 4 // 3), np.array([size * 4 // 3, size])
    scenery = _texture((2 * shape[0], 2 * shape[1]), 60, rng)
    for _ in range(12):
        distractor = Shape.random(size * rng.uniform(0.06, 0.17), int(rng.integers(60, 200)), size, rng)
        distractor.paint(scenery, rng.uniform(0, 2 * extent), rng.uniform(0, 360))
    main = Shape.random(size * rng.uniform(0.15, 0.26), int(rng.integers(140, 255)), size, rng)
    camera_phase, object_phase = rng.uniform(0, 2 * np.pi, (2, 2))
    camera_rate, object_rate, spin = rng.uniform(0.01, 0.04, 2), rng.uniform(0.08, 0.16, 2), rng.uniform(-3, 3)
    for time in range(frames):
        corner = extent * (0.5 + 0.45 * np.sin(camera_phase + camera_rate * time))
        view = pixel_grid(shape) + corner.astype(np.float32)
        image = cv2.remap(scenery, view[..., 0], view[..., 1], cv2.INTER_LINEAR)
        yield image, main.paint(image, extent * (0.5 + 0.25 * np.sin(object_phase + object_rate * time)), spin * time)


def _texture(size: tuple[int, int], saturation: int, rng: np.random.Generator) -> np.ndarray:
    noise = smooth_noise(rng, 6, size, 3) + 0.7 * smooth_noise(rng, size[0] // 5, size, 3)
    hsv = noise * [6, 15, 25] + [rng.uniform(0, 180), saturation, rng.uniform(110, 200)]
    hsv[..., 0] %= 180
    return cv2.cvtColor(hsv.clip(0, 255).astype(np.uint8), cv2.COLOR_HSV2RGB)
