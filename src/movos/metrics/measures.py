"""J and F of one frame, as the DAVIS toolkit defines them, and the steadiness of a sequence. Masks are (H, W) bool."""

import math
from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np


def region_similarity(prediction: np.ndarray, ground_truth: np.ndarray) -> float:
    """J: intersection over union, and 1 when both masks are empty."""
    union = np.count_nonzero(prediction | ground_truth)
    return float(np.count_nonzero(prediction & ground_truth) / union) if union else 1.0


def jump_rate(areas: Sequence[float]) -> float:
    """The share of steps from one frame to the next in which a mask's area changes by more than a quarter."""
    jumps = [abs(after - before) > before / 4 for before, after in pairwise(areas)]
    return sum(jumps) / max(len(jumps), 1)


def contour_accuracy(prediction: np.ndarray, ground_truth: np.ndarray) -> float:
    """F: the F-measure of boundary pixels, matched within 0.8% of the diagonal."""
    radius = math.ceil(0.008 * math.hypot(*ground_truth.shape))
    # Boundaries lie within a pixel of the masks, so the rest of the frame need not be looked at.
    left, top, width, height = cv2.boundingRect((prediction | ground_truth).view(np.uint8))
    region = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
    # Pixels are numbered along rows that are too long for a disc to reach from one into the next.
    row = width + 2 + radius
    predicted, true = _boundary(prediction[region], row), _boundary(ground_truth[region], row)
    if not (len(predicted) and len(true)):
        return float(len(predicted) == len(true))
    precision, recall = _share_near(predicted, true, radius, row), _share_near(true, predicted, radius, row)
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _boundary(mask: np.ndarray, row: int) -> np.ndarray:
    """The numbers of the pixels that differ from their right, lower or lower-right neighbour, in order."""
    boundary = np.zeros((len(mask), row), bool)
    inner = boundary[:, : mask.shape[1]]
    np.not_equal(mask[:, :-1], mask[:, 1:], out=inner[:, :-1])
    inner[:-1] |= mask[:-1] != mask[1:]
    inner[:-1, :-1] |= mask[:-1, :-1] != mask[1:, 1:]
    return np.flatnonzero(boundary)


def _share_near(points: np.ndarray, others: np.ndarray, radius: int, row: int) -> float:
    """Each row of a disc is a range of numbers, which a binary search looks into. Most points match in their own."""
    others, unmatched = np.append(others, np.iinfo(others.dtype).max), points
    for rows in ([0], [-2, 2], np.arange(-radius, radius + 1)):
        down = np.clip(rows, -radius, radius)[:, None]
        reach, middle = np.sqrt(radius**2 - down**2).astype(int), unmatched + down * row
        unmatched = unmatched[(others[others.searchsorted(middle - reach)] > middle + reach).all(0)]
    return 1 - len(unmatched) / len(points)
