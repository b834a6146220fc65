"""From pictures to a network's input, and from its output back to the frame."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from movos.media.pictures import resize


def to_batch(pictures: np.ndarray | Tensor, like: Tensor) -> Tensor:
    """(B, H, W, 3) or (B, H, W) in [0, 255] to (B, C, H, W) in [0, 1], with the device and dtype of `like`."""
    batch = torch.as_tensor(pictures, device=like.device)
    return (batch[:, None] if batch.ndim == 3 else batch.permute(0, 3, 1, 2)).to(like.dtype) / 255


def to_input(picture: np.ndarray, shape: Sequence[int], like: Tensor) -> Tensor:
    """One picture, resized to `shape`, as a batch of one."""
    return to_batch(resize(picture, tuple(shape))[None].copy(), like)


def to_frame(logits: Tensor, frame: tuple[int, ...]) -> np.ndarray:
    """One (..., h, w) map as float32 at the frame's size. Resizing before the threshold keeps edges smooth."""
    plane = logits.reshape(logits.shape[-2:]).float().cpu().numpy()
    return cv2.resize(plane, frame[1::-1], interpolation=cv2.INTER_CUBIC)


def mean_of_probabilities(logits: list[np.ndarray]) -> np.ndarray:
    """The logit of the mean probability."""
    return logits[0] if len(logits) == 1 else torch.from_numpy(np.stack(logits)).sigmoid().mean(0).logit(1e-6).numpy()


def fitted_shape(frame: tuple[int, ...], size: int, multiple: int = 16) -> tuple[int, int]:
    """The (height, width) with about `size` squared pixels that is nearest to the frame's shape."""
    stretch = np.clip(frame[1] / frame[0], 1 / 4, 4) ** 0.5
    height, width = (multiple * max(2, round(side / multiple)) for side in (size / stretch, size * stretch))
    return height, width
