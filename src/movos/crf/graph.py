"""The pairwise term (section 3.2): superpixels, their histograms, and the edges between them."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy import sparse

from movos.crf.superpixels import superpixels
from movos.flow.camera import remove_camera_motion
from movos.flow.warping import consistent, pixel_grid

_COLOUR_BINS, _DIRECTIONS = 8, 8
# The a and b of real scenes stay near grey, so their bins cover the middle half of the range.
_COLOUR_TABLE = np.stack(
    [
        np.arange(256) * _COLOUR_BINS // 256,
        *[(np.arange(-64, 192) * _COLOUR_BINS // 128).clip(0, _COLOUR_BINS - 1)] * 2,
    ],
    axis=1,
).astype(np.uint8)[None]


class Edges(NamedTuple):
    """Edge i costs `weight[i]` when nodes `first[i]` and `second[i]` differ in label."""

    first: np.ndarray
    second: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True)
class Regions:
    """The superpixels of one frame. `colour` and `motion` hold a normalised histogram for each."""

    labels: np.ndarray
    side: int
    colour: np.ndarray
    motion: np.ndarray

    @classmethod
    def of_frame(cls, image: np.ndarray, flow: np.ndarray, side: int) -> "Regions":
        lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab)
        labels, count = superpixels(lab, side)
        colour = [_histograms(labels, count, bins, _COLOUR_BINS) for bins in cv2.split(cv2.LUT(lab, _COLOUR_TABLE))]
        # Under a pan everything has one direction, and the direction of what barely moves is noise.
        flow = remove_camera_motion(flow)
        speed, angle = cv2.cartToPolar(flow[..., 0], flow[..., 1])
        direction = (angle * (_DIRECTIONS / (2 * np.pi)) + 0.5).astype(np.uint8) % _DIRECTIONS
        motion = _histograms(labels, count, np.where(speed < 0.5, _DIRECTIONS, direction), _DIRECTIONS + 1)
        return cls(labels, side, np.hstack(colour) / 3, motion)

    def __len__(self) -> int:
        return len(self.colour)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sums (H, W) values over each superpixel, in units of a superpixel's nominal area."""
        return np.bincount(self.labels.ravel(), values.ravel(), len(self)) / self.side**2


def spatial_edges(regions: Regions, sigma_colour: float, sigma_motion: float) -> Edges:
    """The first line of equation 9, once for each `side` pixels of shared border."""
    labels = regions.labels
    pairs = [(labels[:, :-1], labels[:, 1:]), (labels[:-1], labels[1:])]
    one, other = np.concatenate([(before[(cut := before != after)], after[cut]) for before, after in pairs], axis=1)
    first, second, border = _count_pairs(np.minimum(one, other), np.maximum(one, other))
    alike = _likeness(regions.colour[first], regions.colour[second], sigma_colour)
    alike *= _likeness(regions.motion[first], regions.motion[second], sigma_motion)
    return Edges(first, second, alike * border / regions.side)


def temporal_edges(
    earlier: Regions, later: Regions, forward: np.ndarray, backward: np.ndarray, sigma_colour: float
) -> Edges:
    """The second line of equation 9, once for each superpixel's worth of pixels that the flow links.

    `first` counts within `earlier`, and `second` within `later`.
    """
    linked = consistent(backward, forward)
    columns, rows = np.rint((pixel_grid(backward.shape) + backward)[linked]).astype(np.intp).T
    first, second, links = _count_pairs(earlier.labels[rows, columns], later.labels[linked])
    alike = _likeness(earlier.colour[first], later.colour[second], sigma_colour)
    return Edges(first, second, alike * links / later.side**2)


def _histograms(labels: np.ndarray, count: int, bins: np.ndarray, size: int) -> np.ndarray:
    counts = np.bincount((labels * size + bins).ravel(), minlength=count * size).reshape(count, size)
    return (counts / counts.sum(1, keepdims=True).clip(1)).astype(np.float32)


def _likeness(one: np.ndarray, other: np.ndarray, sigma: float) -> np.ndarray:
    difference = one - other
    return np.exp(-np.einsum("ij,ij->i", difference, difference) / sigma)


def _count_pairs(first: np.ndarray, second: np.ndarray) -> Edges:
    shape = (first.max(initial=0) + 1, second.max(initial=0) + 1)
    counts = sparse.coo_array((np.ones(len(first), np.float32), (first, second)), shape).tocsr().tocoo()
    return Edges(counts.row, counts.col, counts.data)
