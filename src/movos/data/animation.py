"""Making up a next frame for a still, so that stills teach the motion encoder too."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from movos.data.augmentation import blend, log_uniform, smooth_noise
from movos.flow.fields import pixel_grid, warp


@dataclass(frozen=True)
class Layer:
    """An object on a full-size canvas: (S, S, 3) uint8 colours and (S, S) float32 alpha."""

    image: np.ndarray
    alpha: np.ndarray
    is_main: bool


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
