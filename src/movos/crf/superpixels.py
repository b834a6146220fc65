"""SLIC superpixels (Achanta et al., 2012), as a few batched matrix products."""

import cv2
import numpy as np
import torch
from torch.nn.functional import pad

from movos.flow.warping import pixel_grid


def superpixels(lab: np.ndarray, side: int, compactness: float = 14.0, rounds: int = 3) -> tuple[np.ndarray, int]:
    """Splits an (H, W, 3) uint8 Lab picture into regions about `side` pixels wide.

    Returns each pixel's region, and the number of regions. A region may be empty, or in several pieces.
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
