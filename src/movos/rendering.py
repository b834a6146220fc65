"""Drawing masks: as ids in colour, or as an overlay."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from movos.imaging import bounding_box, region_around

STYLES = ("masks", "soft", "overlay", "cutout", "matte")
VOID = 255
_BITS = (np.arange(256)[:, None] >> np.arange(9) & 1).reshape(256, 3, 3)
# The colours of ids in DAVIS 2017 and Pascal VOC. An id's bits go to red, green and blue in turn, top bit first.
PALETTE = (_BITS * np.array([[128], [64], [32]])).sum(1).astype(np.uint8)
_LONE_TINT, _WHITE = np.array([255, 40, 110]), (255, 255, 255)


def label_of(object_id: int) -> int:
    """An object's value in a uint8 image. From id 255 on, the values are used again."""
    return (object_id - 1) % (VOID - 1) + 1


def overlay(image: np.ndarray, masks: Mapping[int, np.ndarray], shows_ids: bool) -> np.ndarray:
    """A copy of the image, with each of the bool `masks` by id tinted and outlined."""
    image, colours = image.copy(), {each: PALETTE[label_of(each)] for each in masks}
    tints = {each: colour * (255 / colour.max()) if shows_ids else _LONE_TINT for each, colour in colours.items()}
    boxes = {each: _mark(image, mask, tints[each]) for each, mask in masks.items()}
    for each, box in boxes.items() if shows_ids else ():
        top, left, _, right = box.astype(int)
        _tag(image, str(each), top, left + int(masks[each][top, left:right].argmax()), tints[each])
    return image


def _tag(image: np.ndarray, text: str, row: int, column: int, tint: np.ndarray) -> None:
    """A small plate above a pixel, and within the image."""
    scale = max(min(image.shape[:2]) / 900, 0.35)
    weight, border = max(1, round(2 * scale)), round(6 * scale)
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, weight)
    extent = np.array([height, width]) + 2 * border
    plate = image[region_around(np.array([row - extent[0] / 2, column]), extent, image.shape)]
    plate[:] = 0.6 * tint
    cv2.putText(plate, text, (border, border + height), cv2.FONT_HERSHEY_SIMPLEX, scale, _WHITE, weight, cv2.LINE_AA)


def _mark(image: np.ndarray, mask: np.ndarray, tint: np.ndarray) -> np.ndarray:
    """Returns the box of the mask, which is not empty."""
    box: Any = bounding_box(mask)
    line_width = max(1, min(mask.shape) // 360)
    region = region_around((box[:2] + box[2:]) / 2, box[2:] - box[:2] + 4 * line_width, mask.shape)
    crop, inside = image[region], mask[region].astype(np.uint8)
    tinted = cv2.transform(crop, np.column_stack([0.6 * np.eye(3), 0.4 * tint]))
    cv2.copyTo(tinted, inside, crop)
    outlines, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(crop, outlines, -1, _WHITE, line_width, cv2.LINE_AA)
    return box
