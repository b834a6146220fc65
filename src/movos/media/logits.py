"""Foreground logits as (H, W) float32 arrays."""

import cv2
import numpy as np

# An RGB frame and its logits, whatever gave them.
Scored = tuple[np.ndarray, np.ndarray]


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits.clip(-30, 30)))


def to_frame(logits: np.ndarray, frame: tuple[int, ...]) -> np.ndarray:
    """One (..., h, w) map at the frame's size. Resizing before the threshold keeps edges smooth."""
    return cv2.resize(logits.reshape(logits.shape[-2:]), frame[1::-1], interpolation=cv2.INTER_CUBIC)


def mean_of_probabilities(logits: list[np.ndarray]) -> np.ndarray:
    """The logit of the mean probability."""
    if len(logits) == 1:
        return logits[0]
    mean = (sum(map(sigmoid, logits)) / len(logits)).clip(1e-6, 1 - 1e-6)  # type: ignore[union-attr]
    return np.log(mean / (1 - mean))
