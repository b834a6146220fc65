"""Taking a subject off its background, and laying it over another.

Colours are (H, W, 3) uint8 or uint16, in RGB or Y'CbCr alike, and alpha is (H, W) uint16.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from movos.imaging import bounding_box, region_around, resize

OPAQUE = 2**16 - 1
# Masks and their errors grow with the frame, so mattes are worked out on cells, of which a frame has up to so many.
_MOST_CELLS = 500 * 500


class Matte(NamedTuple):
    """`alpha` is what a cut-out shows. `coverage` is the subject's share of each pixel, before any feathering."""

    alpha: np.ndarray
    coverage: np.ndarray


def cell_size(frame: tuple[int, ...]) -> int:
    """In pixels: 2 for 480p and 720p, and 3 for 1080p."""
    return math.ceil(math.sqrt(frame[0] * frame[1] / _MOST_CELLS))


def local_mean(colours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The float32 weighted mean around each pixel, from as far away as it takes to find some weight."""
    *sums, total = cv2.split(_spread(cv2.merge([plane * weights for plane in cv2.split(colours)] + [weights])))
    return cv2.merge([each / (total + 1e-30) for each in sums])


def _spread(planes: np.ndarray) -> np.ndarray:
    if max(planes.shape[:2]) == 1:
        return planes
    farther = cv2.pyrUp(_spread(cv2.pyrDown(planes)), dstsize=planes.shape[1::-1])
    return cv2.scaleAdd(farther, 0.1, cv2.GaussianBlur(planes, (5, 5), 0))


def foreground(colours: np.ndarray, matte: Matte) -> np.ndarray:
    """The subject's own colours: where it covers a pixel in part, the background's share is taken out."""
    result, cell = colours.copy(), cell_size(colours.shape)
    if (box := bounding_box(matte.alpha > 0)) is None:
        return result
    region = region_around((box[:2] + box[2:]) / 2, box[2:] - box[:2] + 32 * cell, colours.shape)
    own, coverage = result[region], matte.coverage[region]
    # What is opaque once it is rounded to 8 bits keeps its own colour.
    rim = cv2.findNonZero(((matte.alpha[region] > 0) & (coverage < OPAQUE - 128)).view(np.uint8))
    if rim is None:
        return result
    columns, rows = rim.reshape(-1, 2).astype(int).T

    cells = np.maximum(np.array(coverage.shape) // (2 * cell), 1)
    small, share = resize(own, tuple(cells)), resize(coverage, tuple(cells)) / np.float32(OPAQUE)
    in_cells = rows * cells[0] // own.shape[0], columns * cells[1] // own.shape[1]
    front, back = (local_mean(small, _purity(each))[in_cells] for each in (share, 1 - share))

    # Blur-fusion (Forte and Pitié, 2021): the surroundings give both colours, and the pixel itself their detail.
    alpha, towards_back = coverage[rows, columns][:, None] / np.float32(OPAQUE), back - front
    detail = alpha * (own[rows, columns] - front - (1 - alpha) * towards_back)
    # Detail that leans towards a distinct background is spill, or an alpha that is too high.
    white = np.iinfo(colours.dtype).max
    contrast = np.einsum("nc,nc->n", towards_back, towards_back) + (0.1 * white) ** 2
    spill = (np.einsum("nc,nc->n", detail, towards_back) / contrast).clip(0, 1)
    own[rows, columns] = np.rint(front + detail - spill[:, None] * towards_back).clip(0, white)
    return result


def _purity(share: np.ndarray) -> np.ndarray:
    """Mixed pixels count only where no pure ones are near, as on a single hair."""
    return share * (0.001 + ((share - 0.9) * 10).clip(min=0))


def with_alpha(colours: np.ndarray, alpha: np.ndarray, black: tuple[int, int, int] = (0, 0, 0)) -> np.ndarray:
    """What is fully transparent is blanked, or a file would still hold the background that it seems to drop."""
    alpha = to_8_bits(alpha) if colours.dtype == np.uint8 else alpha
    blank = np.empty_like(colours)
    blank[:] = np.tile(black, (colours.shape[1], 1))
    result = cv2.cvtColor(cv2.copyTo(colours, (alpha > 0).view(np.uint8), blank), cv2.COLOR_RGB2RGBA)
    return cv2.insertChannel(alpha, result, 3)


def over(colours: np.ndarray, alpha: np.ndarray, background: np.ndarray) -> np.ndarray:
    result = cv2.copyTo(colours, (alpha == OPAQUE).view(np.uint8), background.copy())
    rim = np.nonzero((alpha > 0) & (alpha < OPAQUE))
    share = alpha[rim][:, None] / np.float32(OPAQUE)
    result[rim] = np.rint(share * colours[rim] + (1 - share) * background[rim])
    return result


def blurred_background(colours: np.ndarray, coverage: np.ndarray) -> np.ndarray:
    """The subject is painted out first, or its colours would glow around it."""
    cells = tuple(np.maximum(np.array(coverage.shape) // (2 * cell_size(colours.shape)), 1))
    is_clear = cv2.dilate(resize(coverage, cells), np.ones((5, 5), np.uint8)) < OPAQUE // 100
    # The tiny weight is for a subject that fills the frame.
    painted_out = local_mean(resize(colours, cells), is_clear + np.float32(1e-9))
    blurred = cv2.GaussianBlur(painted_out, (0, 0), max(cells) / 90)
    return cv2.resize(np.rint(blurred).astype(colours.dtype), coverage.shape[::-1])


def to_8_bits(levels: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(levels, alpha=1 / 257)
