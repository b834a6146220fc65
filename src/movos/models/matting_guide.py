"""What the matting network knows of a mask: how far its edge is, and the colours on either side. All is on cells."""

import cv2
import numpy as np

from movos.compositing import local_mean

# A matte differs from its mask only within so many cells of the edge.
BAND = 16


def in_cells(array: np.ndarray, cell: int) -> np.ndarray:
    """The mean of each square of `cell` pixels. The sides must be multiples of that."""
    return cv2.resize(array, (array.shape[1] // cell, array.shape[0] // cell), interpolation=cv2.INTER_AREA)


def signed_distance(share: np.ndarray) -> np.ndarray:
    """From the uint8 share of each cell that a mask covers, to the distance to its edge. It is positive inside."""
    inside, outside = (
        cv2.distanceTransform(each.view(np.uint8), cv2.DIST_L2, 3).clip(max=BAND + 1)
        for each in (share == 255, share == 0)
    )
    partly = share / np.float32(255) - 0.5
    return (inside - outside + partly).clip(-BAND, BAND)


def side_colours(image: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """(h / 2, w / 2, 12): the foreground and the background near the edge, and then those well away from it."""
    image, distance = in_cells(image, 2), in_cells(distance, 2)
    depths = [(side * distance + 0.5).clip(min=0) for side in (1, -1)]
    near = [(depth / 4).clip(max=1) ** 2 for depth in depths]
    far = [np.square((depth / 14).clip(max=1) ** 2) for depth in depths]
    return np.concatenate([local_mean(image, weights) for weights in (*near, *far)], axis=2)
