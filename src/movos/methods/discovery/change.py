"""What changes around a keyframe, beyond what the camera's own motion explains."""

from collections.abc import Sequence

import cv2
import numpy as np

from movos.flow.estimators import Dis
from movos.imaging import limit_side, whole
from movos.tracking.propagation import search_region
from movos.types import Frame, ObjectMask

_LONGEST_SIDE = 960
# In levels of colour. A change must also be so many times the frame's median one, which is its noise.
_LEAST_CHANGE, _ABOVE_NOISE = 14, 5
_LEAST_PIXELS, _LEAST_SPEED = 16, 2
# The scenery is rigid if one homography explains the first share of its corners, or if the second stay in place.
_RIGID, _STILL = 0.75, 0.5
_SQUARE = np.ones((3, 3), np.uint8)


class Change:
    """Compares an image with its `neighbours` in time. The known `objects` are no part of the scenery.

    Attributes:
        mask: (h, w) bool, where the image differs from all of them. So it shows a thing where it is now.
        is_rigid: with parallax it is False, and still things seem to move too.
    """

    def __init__(self, image: np.ndarray, neighbours: Sequence[np.ndarray], objects: Sequence[ObjectMask]) -> None:
        own = _reduced(image)
        grey = cv2.cvtColor(own, cv2.COLOR_RGB2GRAY)
        self._scale, self._grid = own.shape[1] / image.shape[1], ObjectMask(0, whole(image.shape), grey)
        scenery = ~np.any([self._inside(each) for each in objects], axis=0)
        corners = cv2.goodFeaturesToTrack(grey, 300, 0.005, max(own.shape) / 40, mask=scenery.view(np.uint8))
        self._homographies, shares, changes = [], [], []
        for neighbour in map(_reduced, neighbours):
            homography, share = _camera_motion(grey, cv2.cvtColor(neighbour, cv2.COLOR_RGB2GRAY), corners)
            self._homographies.append(homography)
            shares.append(share)
            changes.append(_difference(own, neighbour, homography))
        self.is_rigid = min(shares, default=0) >= _RIGID
        change = np.minimum.reduce(changes) if changes else np.zeros_like(grey)
        self.mask = change > max(_LEAST_CHANGE, _ABOVE_NOISE * np.median(change[::4, ::4]))

    def share_in(self, found: ObjectMask) -> float:
        """How much of an object has changed."""
        inside = self._inside(found)
        return cv2.mean(self.mask.view(np.uint8), inside.view(np.uint8))[0]

    def unexplained(self, objects: Sequence[ObjectMask]) -> list[np.ndarray]:
        """The boxes of changed patches that lie beside these objects, largest first."""
        left = self.mask.copy()
        for each in objects:
            inside = self._inside(each)
            reach = 3 + round(0.15 * np.count_nonzero(inside) ** 0.5)
            left &= cv2.dilate(inside.view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8)) == 0
        solid = cv2.morphologyEx(left.view(np.uint8), cv2.MORPH_OPEN, _SQUARE[:2, :2])
        solid = cv2.morphologyEx(solid, cv2.MORPH_CLOSE, _SQUARE, iterations=max(1, max(left.shape) // 240))
        _, _, stats, _ = cv2.connectedComponentsWithStats(solid)
        patches = sorted((each for each in stats[1:].tolist() if each[4] >= _LEAST_PIXELS), key=lambda each: -each[4])
        return [np.array([y, x, y + height, x + width]) / self._scale for x, y, width, height, _ in patches]

    def from_earlier(self, point: np.ndarray) -> np.ndarray:
        """Where a (row, column) of the scenery in the first neighbour is now."""
        moved = np.linalg.solve(self._homographies[0], [*point[::-1] * self._scale, 1])
        return moved[1::-1] / moved[2] / self._scale

    def _inside(self, found: ObjectMask) -> np.ndarray:
        return found.resampled_to(self._grid) > 0


def restless_part(found: ObjectMask, frame: Frame, following: Frame) -> np.ndarray | None:
    """The box of a small part of an object that moves much unlike the rest."""
    region = search_region(found.box(), frame.image.shape, margin=1.2)
    first, second = (limit_side(np.ascontiguousarray(each.image[region]), 384) for each in (frame, following))
    grid = ObjectMask(0, region, first[..., 0])
    if not (inside := found.resampled_to(grid) > 0).any():
        return None
    flow = Dis().field(first, second)
    speeds = np.linalg.norm(flow - np.median(flow[inside], axis=0), axis=2) * inside
    if (peak := np.quantile(speeds[inside], 0.98)) < _LEAST_SPEED:
        return None
    _, patches, stats, _ = cv2.connectedComponentsWithStats((speeds > 0.6 * peak).view(np.uint8))
    part = patches == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    return grid._replace(logits=part).box() if part.sum() < inside.sum() / 4 else None


def _reduced(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(limit_side(image, _LONGEST_SIDE), (3, 3), 0)


def _camera_motion(own: np.ndarray, other: np.ndarray, corners: np.ndarray | None) -> tuple[np.ndarray, float]:
    """The homography from one grey image to another, and the share of corners that it explains."""
    if corners is None or len(corners) < 8:
        return np.eye(3), 1.0  # Nothing shows that the camera moves.
    places, status, _ = cv2.calcOpticalFlowPyrLK(own, other, corners, corners.copy(), maxLevel=4)
    is_found: np.ndarray = status.ravel() > 0
    if np.mean(is_found & (np.linalg.norm(places - corners, axis=2).ravel() < 0.3)) > _STILL:
        return np.eye(3), 1.0
    homography = None
    if is_found.sum() >= 8:
        homography, fits = cv2.findHomography(corners[is_found], places[is_found], cv2.RANSAC, 1.0)
    if homography is None or abs(np.linalg.det(homography)) < 0.1:
        return np.eye(3), 0.0
    return homography, float(fits.mean())


def _difference(own: np.ndarray, other: np.ndarray, homography: np.ndarray) -> np.ndarray:
    """In the channel that differs most. It forgives a change of exposure and, if the camera moves, a pixel of error."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    # What the other image does not show counts as unchanged.
    aligned = cv2.warpPerspective(other, homography, own.shape[1::-1], own.copy(), flags, cv2.BORDER_TRANSPARENT)
    gains = np.median((own[::8, ::8] + 8.0) / (aligned[::8, ::8] + 8.0), axis=(0, 1))
    aligned = cv2.transform(aligned, np.column_stack([np.diag(gains), 8 * gains - 8]))
    if np.array_equal(homography, np.eye(3)):
        return np.maximum.reduce(cv2.split(cv2.absdiff(own, aligned)))
    above, below = cv2.subtract(own, cv2.dilate(aligned, _SQUARE)), cv2.subtract(cv2.erode(aligned, _SQUARE), own)
    return np.maximum.reduce(cv2.split(cv2.max(above, below)))
