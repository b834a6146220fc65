"""The four ways to show a result."""

import cv2
import numpy as np

STYLES = ("masks", "soft", "overlay", "cutout")
_TINT = (255, 40, 110)


def render(style: str, image: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """A uint8 picture from (H, W) foreground logits: grey for masks and soft, RGB for overlay, RGBA for cutout."""
    if style == "masks":
        return (logits > 0).astype(np.uint8) * 255
    if style == "soft":
        return cv2.convertScaleAbs(sigmoid(logits), alpha=255)
    if style == "overlay":
        return overlay(image, logits > 0)
    # Steeper than the probability, so that the object is solid and only its edge is soft.
    alpha = cv2.convertScaleAbs((0.5 + logits / 3).clip(0, 1), alpha=255)
    # Fully transparent pixels are blanked, or the file would still hold the background that it seems to drop.
    return cv2.merge([*cv2.split(cv2.bitwise_and(image, image, mask=alpha)), alpha])


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits.clip(-30, 30)))


def overlay(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The object tinted and outlined."""
    inside = mask.astype(np.uint8)
    tinted = cv2.transform(image, np.column_stack([0.6 * np.eye(3), 0.4 * np.array(_TINT)]))
    picture = cv2.copyTo(tinted, inside, image.copy())
    outlines, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(picture, outlines, -1, (255, 255, 255), max(1, min(mask.shape) // 360), cv2.LINE_AA)
