"""The pairwise term (section 3.2): superpixels, their histograms, and the edges between them."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy import sparse
from torch.nn.functional import pad

from movos.flow.fields import consistent, pixel_grid, remove_camera_motion

_COLOUR_BINS, _DIRECTIONS = 8, 8
# The a and b of real scenes stay near grey, so their bins cover the middle half of the range.
_LIGHTNESS_BINS = np.arange(256) * _COLOUR_BINS // 256
_CHROMA_BINS = (np.arange(-64, 192) * _COLOUR_BINS // 128).clip(0, _COLOUR_BINS - 1)
_COLOUR_TABLE = np.dstack([_LIGHTNESS_BINS, _CHROMA_BINS, _CHROMA_BINS]).astype(np.uint8)


class Edges(NamedTuple):
    """Edge i costs `weight[i]` when nodes `first[i]` and `second[i]` differ in label."""

    first: np.ndarray
    second: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True)
class Superpixels:
    """The superpixels of one frame. `colour` and `motion` hold a normalised histogram for each."""

    labels: np.ndarray
    side: int
    colour: np.ndarray
    motion: np.ndarray

    @classmethod
    def of_frame(cls, image: np.ndarray, flow: np.ndarray, side: int) -> "Superpixels":
        lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab)
        labels, count = slic(lab, side)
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


def spatial_edges(superpixels: Superpixels, sigma_colour: float, sigma_motion: float) -> Edges:
    """The first line of equation 9, once for each `side` pixels of shared border."""
    labels = superpixels.labels
    across_borders = []
    for before, after in [(labels[:, :-1], labels[:, 1:]), (labels[:-1], labels[1:])]:
        is_border = before != after
        across_borders.append((before[is_border], after[is_border]))
    one, other = np.concatenate(across_borders, axis=1)
    first, second, border = _count_pairs(np.minimum(one, other), np.maximum(one, other))
    similarity = _similarity(superpixels.colour[first], superpixels.colour[second], sigma_colour)
    similarity *= _similarity(superpixels.motion[first], superpixels.motion[second], sigma_motion)
    return Edges(first, second, similarity * border / superpixels.side)


def temporal_edges(
    earlier: Superpixels, later: Superpixels, forward: np.ndarray, backward: np.ndarray, sigma_colour: float
) -> Edges:
    """The second line of equation 9, once for each superpixel's worth of pixels that the flow links.

    `first` counts within `earlier`, and `second` within `later`.
    """
    linked = consistent(backward, forward)
    columns, rows = np.rint((pixel_grid(backward.shape) + backward)[linked]).astype(np.intp).T
    first, second, links = _count_pairs(earlier.labels[rows, columns], later.labels[linked])
    similarity = _similarity(earlier.colour[first], later.colour[second], sigma_colour)
    return Edges(first, second, similarity * links / later.side**2)


def _histograms(labels: np.ndarray, count: int, bins: np.ndarray, size: int) -> np.ndarray:
    counts = np.bincount((labels * size + bins).ravel(), minlength=count * size).reshape(count, size)
    return (counts / counts.sum(1, keepdims=True).clip(1)).astype(np.float32)


def _similarity(one: np.ndarray, other: np.ndarray, sigma: float) -> np.ndarray:
    difference = one - other
    return np.exp(-np.einsum("ij,ij->i", difference, difference) / sigma)


def _count_pairs(first: np.ndarray, second: np.ndarray) -> Edges:
    shape = (first.max(initial=0) + 1, second.max(initial=0) + 1)
    counts = sparse.coo_array((np.ones(len(first), np.float32), (first, second)), shape).tocsr().tocoo()
    return Edges(counts.row, counts.col, counts.data)


def slic(lab: np.ndarray, side: int, compactness: float = 14.0, rounds: int = 3) -> tuple[np.ndarray, int]:
    """SLIC (Achanta et al., 2012), as a few batched matrix products.

    Splits an (H, W, 3) uint8 Lab image into superpixels about `side` pixels wide. Returns each pixel's
    superpixel, and their number. One may be empty, or in several pieces.
    """
    height, width = lab.shape[:2]
    lab = cv2.copyMakeBorder(lab, 0, -height % side, 0, -width % side, cv2.BORDER_REPLICATE)
    rows, columns = lab.shape[0] // side, lab.shape[1] // side
    count = rows * columns
    # Colour, place, and a constant 1 that gives both the bias of a distance and the size of a cluster.
    features = np.ones((6, *lab.shape[:2]), np.float32)
    features[:3] = lab.transpose(2, 0, 1)
    features[3:5] = pixel_grid(lab.shape).transpose(2, 0, 1) * (compactness / side)
    cells = torch.from_numpy(features).view(6, rows, side, columns, side).permute(1, 3, 0, 2, 4).reshape(count, 6, -1)
    # A pixel chooses among the clusters that started in its own cell and in the eight around it.
    ids = pad(torch.arange(count, dtype=torch.float32).view(1, rows, columns), (1, 1, 1, 1), mode="replicate")[0]
    candidates = ids.unfold(0, 3, 1).unfold(1, 3, 1).reshape(count, 9).long()

    centres = cells[:, :5].mean(2)
    for remaining in reversed(range(rounds)):
        # |x - c|^2 is least where x . c - |c|^2 / 2 is greatest.
        planes = torch.cat([centres, -0.5 * centres.square().sum(1, keepdim=True)], dim=1)
        choice = (planes[candidates] @ cells).max(1).indices
        if remaining:
            shares = torch.zeros(count, 9, side * side).scatter_(1, choice[:, None], 1) @ cells.mT
            totals = torch.zeros(count, 6).index_add_(0, candidates.flatten(), shares.flatten(0, 1))
            centres = torch.where(totals[:, 5:] > 0, totals[:, :5] / totals[:, 5:].clamp(min=1), centres)
    labels = candidates.gather(1, choice).view(rows, columns, side, side).transpose(1, 2).reshape(lab.shape[:2])
    return np.ascontiguousarray(labels.numpy()[:height, :width]), count
