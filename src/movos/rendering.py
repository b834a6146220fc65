"""Drawing masks: as ids in colour, or as an overlay."""

import cv2
import numpy as np

from movos.imaging import bounding_box, region_around

STYLES = ("masks", "soft", "overlay", "cutout", "matte")
VOID = 255
_BITS = (np.arange(256)[:, None] >> np.arange(9) & 1).reshape(256, 3, 3)
# The colours of ids in DAVIS 2017 and Pascal VOC. An id's bits go to red, green and blue in turn, top bit first.
PALETTE = (_BITS * np.array([[128], [64], [32]])).sum(1).astype(np.uint8)
_LONE_TINT = np.array([255, 40, 110])


def overlay(image: np.ndarray, labels: np.ndarray, ids: list[int], in_palette: bool) -> np.ndarray:
    """A copy of the image, with each object tinted and outlined."""
    image = image.copy()
    for each in ids:
        tint = PALETTE[each] * (255 / PALETTE[each].max()) if in_palette else _LONE_TINT
        _mark(image, labels == each, tint)
    return image


def _mark(image: np.ndarray, mask: np.ndarray, tint: np.ndarray) -> None:
    if (box := bounding_box(mask)) is None:
        return
    line_width = max(1, min(mask.shape) // 360)
    region = region_around((box[:2] + box[2:]) / 2, box[2:] - box[:2] + 4 * line_width, mask.shape)
    crop, inside = image[region], mask[region].astype(np.uint8)
    tinted = cv2.transform(crop, np.column_stack([0.6 * np.eye(3), 0.4 * tint]))
    cv2.copyTo(tinted, inside, crop)
    outlines, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(crop, outlines, -1, (255, 255, 255), line_width, cv2.LINE_AA)
