"""Flow pictures that say nothing about the object. Training on them keeps motion optional."""

import cv2
import numpy as np

from movos.data.augmentation import log_uniform, smooth_noise
from movos.flow.colour import flow_to_picture
from movos.media.resizing import resize


def bad_flow_picture(size: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """No motion at all, a noisy field of any grain, or plain noise."""
    kind = rng.random()
    if kind < 0.35:
        return np.full((*size[:2], 3), 255, np.uint8)
    if kind < 0.85:
        field = smooth_noise(rng, round(log_uniform(rng, 3, size[0])), size)
        return flow_to_picture(field, least_peak=float(np.abs(field).max()) * rng.uniform(1, 3))
    side = round(size[0] * log_uniform(rng, 0.25, 2))
    return resize(rng.integers(0, 256, (side, side, 3), np.uint8), size)


def turn_hues(flow: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same motion in another direction and at another strength, near enough."""
    strength = log_uniform(rng, 0.6, 1.5)
    return cv2.transform(flow, np.column_stack([strength * rng.permutation(np.eye(3)), [255 * (1 - strength)] * 3]))
