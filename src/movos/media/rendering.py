"""The four ways to show a result."""

import cv2
import numpy as np

from movos.errors import MovosError
from movos.media.palette import PALETTE
from movos.media.segmentation import Segmentation
from movos.media.windows import bounding_box, window_around

STYLES = ("masks", "soft", "overlay", "cutout")
_TINT = np.array([255, 40, 110])


def render(style: str, result: Segmentation) -> np.ndarray:
    """A uint8 picture: RGB for overlay, RGBA for cutout, and else grey. Several objects' masks are in colour."""
    match style:
        case "masks":
            return result.labels * np.uint8(255) if result.object_ids is None else PALETTE.take(result.labels, axis=0)
        case "soft":
            return cv2.convertScaleAbs(result.probability, alpha=255)
        case "overlay":
            picture = result.image.copy()
            if result.object_ids is None:
                _mark(picture, result.mask, _TINT)
            else:
                for each in np.unique(result.labels[result.mask]):
                    _mark(picture, result.labels == each, PALETTE[each] * (255 / PALETTE[each].max()))
            return picture
        case "cutout":
            colours = result.image
            if result.alpha is not None:
                colours = cv2.divide(colours, cv2.merge([result.alpha] * 3), scale=255)
            return cut_out(result, colours)
    raise MovosError(f"Unknown style {style!r}. Choose from {', '.join(STYLES)}.")


def cut_out(result: Segmentation, colours: np.ndarray, black: tuple[int, int, int] = (0, 0, 0)) -> np.ndarray:
    """The frame's uint8 or uint16 `colours`, with a fourth channel of alpha."""
    # Steeper than the probability, so that the object is solid and only its edge is soft.
    alpha = cv2.convertScaleAbs((0.5 + result.logits / 3).clip(0, 1), alpha=255)
    if result.alpha is not None:
        alpha = np.minimum(alpha, result.alpha)
    # Fully transparent pixels are blanked, or the file would still hold the background that it seems to drop.
    planes = [np.full(alpha.shape, level, colours.dtype) for level in black]
    planes = [cv2.copyTo(own, alpha, blank) for own, blank in zip(cv2.split(colours), planes, strict=True)]
    return cv2.merge([*planes, alpha if colours.dtype == np.uint8 else alpha * np.uint16(257)])


def _mark(picture: np.ndarray, mask: np.ndarray, tint: np.ndarray) -> None:
    """Tints and outlines one object."""
    if (box := bounding_box(mask)) is None:
        return
    line = max(1, min(mask.shape) // 360)
    window = window_around((box[:2] + box[2:]) / 2, box[2:] - box[:2] + 4 * line, mask.shape)
    part, inside = picture[window], mask[window].astype(np.uint8)
    cv2.copyTo(cv2.transform(part, np.column_stack([0.6 * np.eye(3), 0.4 * tint])), inside, part)
    outlines, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(part, outlines, -1, (255, 255, 255), line, cv2.LINE_AA)
