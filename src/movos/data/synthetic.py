"""A generated data set: textured shapes in front of a moving camera. It is drawn into the cache on first use."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from movos.data.augmentation import smooth_noise
from movos.data.clips import Clip, Still, repacked_clip
from movos.files import fingerprint
from movos.flow.fields import pixel_grid
from movos.io.image_writer import write_mask
from movos.io.images import write_image
from movos.metrics.scoring import SCORINGS

# Raise this when a change to the code changes what a scene looks like.
FORMAT_VERSION = 1


class SyntheticVideos:
    """Each `split` has clips of its own."""

    scoring = SCORINGS["davis16"]

    def __init__(
        self, cache: str | Path, split: str, clips: int = 8, frames: int = 12, size: int = 128, seed: int = 0
    ) -> None:
        self.root = Path(cache).expanduser() / "synthetic" / fingerprint(FORMAT_VERSION, frames, size, seed)
        self.names = [f"{split}{index:03d}" for index in range(clips)]
        self.frames, self.size, self.seed = frames, size, seed

    def load(self) -> list[Clip]:
        for name in self.names:
            # The last mask is written last, so it marks a whole clip.
            if not (self.root / "Annotations" / name / f"{self.frames - 1:05d}.png").is_file():
                rng = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
                for index, (image, mask) in enumerate(draw_scene(self.frames, self.size, rng)):
                    write_image(self.root / "JPEGImages" / name / f"{index:05d}.jpg", image)
                    write_mask(self.root / "Annotations" / name / f"{index:05d}.png", mask)
        return [repacked_clip(self.root, name) for name in self.names]


class SyntheticStills:
    def __init__(self, cache: str | Path, count: int = 256, size: int = 128, seed: int = 0) -> None:
        self.videos = SyntheticVideos(cache, "still", count, 1, size, seed)

    def load(self) -> list[Still]:
        return [Still(clip.frames["00000"], clip.masks["00000"], reading="binary") for clip in self.videos.load()]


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
    """Yields 4:3 images, `size` high, with their masks.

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
