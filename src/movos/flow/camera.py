"""Taking the camera's motion out of a flow field."""

import cv2
import numpy as np

from movos.flow.warping import pixel_grid


def remove_camera_motion(flow: np.ndarray) -> np.ndarray:
    """Subtracts the homography that explains most of the (H, W, 2) flow, leaving what moves by itself."""
    grid = pixel_grid(flow.shape)
    step = max(1, max(flow.shape[:2]) // 24)
    lattice = np.s_[step // 2 :: step, step // 2 :: step]
    start = grid[lattice].reshape(-1, 2)
    homography = None
    if len(start) >= 8:
        homography, _ = cv2.findHomography(start, start + flow[lattice].reshape(-1, 2), cv2.LMEDS)
    if homography is None:
        return flow - np.median(flow, axis=(0, 1))
    return grid + flow - cv2.perspectiveTransform(grid, homography)
