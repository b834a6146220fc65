"""Random crops, colours and fields, all drawn from the generator that is passed in."""

import cv2
import numpy as np

from movos.flow.fields import warp
from movos.imaging import Region, bounding_box, region_around


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_noise(rng: np.random.Generator, cells: int, size: tuple[int, ...], channels: int = 2) -> np.ndarray:
    """(H, W, channels) float32 noise of about unit strength that changes `cells` times across the image."""
    coarse = rng.standard_normal((cells, cells, channels), dtype=np.float32)
    return cv2.resize(coarse, size[1::-1], interpolation=cv2.INTER_CUBIC).reshape(*size[:2], channels)


def wide_region(size: tuple[int, ...], rng: np.random.Generator, least: float = 0.7, most: float = 1.2) -> Region:
    """A roughly square region, `least` to `most` times as tall as the shorter side."""
    side, stretch = min(size[:2]) * rng.uniform(least, most), log_uniform(rng, 0.9, 1.25)
    extent = np.minimum([side / stretch**0.5, side * stretch], size[:2])
    return region_around(rng.uniform(extent / 2, np.maximum(size[:2] - extent / 2, extent / 2)), extent, size)


def object_region(mask: np.ndarray, rng: np.random.Generator) -> Region:
    """A region around the object, as the second, zoomed pass sees it."""
    if (box := bounding_box(mask)) is None:
        return wide_region(mask.shape, rng)
    own = box[2:] - box[:2]
    extent = np.maximum(own, 0.85 * own.max()) * log_uniform(rng, 1.1, 2.0) * rng.uniform(0.92, 1.08, 2)
    extent = np.minimum(np.maximum(extent, min(mask.shape) / 5), mask.shape)
    return region_around(box[:2] + own / 2 + rng.normal(0, 0.05, 2) * extent, extent, mask.shape)


def draw_colour_jitter(rng: np.random.Generator) -> np.ndarray:
    """For `training.augmentation`: gamma, a gain for each channel, saturation, and a box blur's width and height."""
    gamma = log_uniform(rng, 0.75, 1.35)
    gains = rng.uniform(0.8, 1.15) * rng.uniform(0.93, 1.07, 3)
    saturation = 0.0 if rng.random() < 0.03 else rng.uniform(0.6, 1.3)
    blur = (rng.choice([3, 5, 7]), rng.choice([1, 3])) if rng.random() < 0.2 else (1, 1)
    return np.array([gamma, *gains, saturation, *blur], np.float32)


def blend(below: np.ndarray, above: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """`above` over `below`, by the (H, W) float32 `alpha`."""
    return cv2.blendLinear(above, below, alpha, 1 - alpha)


def roughened(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mask with the CRF's kinds of error: shifted, bent, with holes, and with blobs that are not the object."""
    extent = max(int(np.count_nonzero(mask)) ** 0.5, 8)
    strength = extent * log_uniform(rng, 0.005, 0.06)
    guide = warp(mask, (smooth_noise(rng, 2, mask.shape) + smooth_noise(rng, 10, mask.shape)) * strength)
    blobs = smooth_noise(rng, int(rng.integers(5, 20)), mask.shape, 1)[..., 0]
    return ((guide >= 128) & (blobs > -rng.uniform(1, 3)) | (blobs > rng.uniform(1.4, 3.5))).astype(np.uint8) * 255
