"""Operations on images and logits: resizing, boxes and regions."""

from typing import Any

import cv2
import numpy as np

# A box is (top, left, bottom, right) in pixels, and a region is the same as two slices.
Region = tuple[slice, slice]


def bounding_box(mask: np.ndarray) -> np.ndarray | None:
    """None for an empty bool mask."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.array([top, left, top + height, left + width], float) if width else None


def region_around(centre: np.ndarray, extent: np.ndarray, frame: tuple[int, ...]) -> Region:
    """Of (height, width) `extent`, and moved or cut to lie in the frame."""
    extent = np.clip(extent, 1, frame[:2]).astype(int)
    top, left = np.clip(centre - extent / 2, 0, frame[:2] - extent).astype(int)
    return slice(top, top + extent[0]), slice(left, left + extent[1])


def region_within(region: Region, crop: Region, shape: tuple[int, int]) -> Region:
    """Where a region of the frame lies in another one, once that `crop` is resized to `shape`. It may be empty."""
    sides = []
    for own, outer, length in zip(region, crop, shape, strict=True):
        ends = (np.array([own.start, own.stop]) - outer.start) * length / (outer.stop - outer.start)
        sides.append(slice(*ends.clip(0, length).astype(int)))
    return sides[0], sides[1]


def corners_of(region: Region) -> np.ndarray:
    """(top, left) and (bottom, right)."""
    return np.array([[side.start, side.stop] for side in region]).T


def whole(frame: tuple[int, ...]) -> Region:
    return slice(0, frame[0]), slice(0, frame[1])


def resize(array: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Resizes to `size[:2]` = (height, width), without aliasing when it shrinks."""
    height, width = size[:2]
    # Halving first is several times faster than one INTER_AREA by an odd factor.
    while array.shape[0] >= 2 * height and array.shape[1] >= 2 * width:
        array = cv2.resize(array, (array.shape[1] // 2, array.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    if array.shape[:2] == (height, width):
        return array
    return cv2.resize(array, (width, height), interpolation=cv2.INTER_LINEAR)


def resize_mask(mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """`resize` for a bool mask."""
    return mask if mask.shape == size[:2] else resize(mask.astype(np.uint8) * 255, size) >= 128


def to_square(array: np.ndarray, side: int) -> np.ndarray:
    """Stretched, with antialiasing where it shrinks, and bicubically where it grows."""
    shrunk = resize(array, tuple(np.minimum(array.shape[:2], side)))
    return cv2.resize(shrunk, (side, side), interpolation=cv2.INTER_CUBIC)


def limit_side(image: np.ndarray, longest: int | None) -> np.ndarray:
    height, width = image.shape[:2]
    if longest is None or max(height, width) <= longest:
        return image
    scale = longest / max(height, width)
    return resize(image, (max(1, round(height * scale)), max(1, round(width * scale))))


def fitted_shape(frame: tuple[int, ...], size: int, multiple: int = 16) -> tuple[int, int]:
    """A (height, width) of about `size` squared pixels: 16:9, square or 9:16, whichever is nearest to the frame's.

    Each shape costs a compiled graph, and the networks were trained on images stretched as much as this.
    """
    stretch = 4 / 3 if frame[1] >= 1.3 * frame[0] else 3 / 4 if frame[0] >= 1.3 * frame[1] else 1
    height, width = (multiple * max(2, round(side / multiple)) for side in (size / stretch, size * stretch))
    return height, width


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits.clip(-30, 30)))


def expected_iou(foreground: Any) -> Any:
    """The J that each of the (B, 1, H, W) probabilities expects of its own mask, for arrays and tensors alike.

    Sure background adds nothing, so an empty mask scores 0.
    """
    inside = foreground > 0.5
    return (foreground * inside).sum((1, 2, 3)) / (foreground * ~inside + inside).sum((1, 2, 3)).clip(min=1)


def to_logits(probability: np.ndarray) -> np.ndarray:
    probability = probability.clip(1e-6, 1 - 1e-6)
    return np.log(probability / (1 - probability))


def to_frame(logits: np.ndarray, frame: tuple[int, ...]) -> np.ndarray:
    """One (..., h, w) map at the frame's size. Resizing before the threshold keeps edges smooth."""
    return cv2.resize(logits.reshape(logits.shape[-2:]), frame[1::-1], interpolation=cv2.INTER_CUBIC)


def mean_of_probabilities(logits: list[np.ndarray]) -> np.ndarray:
    """The logit of the mean probability."""
    if len(logits) == 1:
        return logits[0]
    return to_logits(sum(map(sigmoid, logits)) / len(logits))  # type: ignore[arg-type]
