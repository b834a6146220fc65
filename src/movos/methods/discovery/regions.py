"""Search regions for many objects. Encoding takes most of the time, so objects share a region where they can."""

from collections.abc import Sequence

import numpy as np

from movos.imaging import Region, corners_of, region_around, whole
from movos.tracking.propagation import search_region, union

# An object below this share of a region's longer side is lost in it, unless the tracker sees the region in full detail.
_TINY, _FULL_DETAIL = 1 / 24, 360
_LEAST_ASPECT = 0.6
# The tracker aligns each crop with the one before, so a region keeps this share of its size from frame to frame.
_EASING = 0.95


def shared_regions(
    boxes: Sequence[np.ndarray | None], earlier: Sequence[Region | None], frame: tuple[int, ...], margin: float
) -> list[Region]:
    """One for each box, given the region that it had `earlier`. With no box, it is the whole frame."""
    own = {place: search_region(box, frame, margin) for place, box in enumerate(boxes) if box is not None}
    sides = {place: (box[2:] - box[:2]).max() for place, box in enumerate(boxes) if box is not None}

    def around(group: Sequence[int]) -> np.ndarray:
        return union([corners_of(own[each]).ravel() for each in group]).reshape(2, 2)

    groups: list[list[int]] = []
    for place in sorted(sides, key=sides.__getitem__, reverse=True):
        most = max(sides[place] / _TINY, _FULL_DETAIL)
        if group := next((each for each in groups if np.diff(around([*each, place]), axis=0).max() <= most), None):
            group.append(place)
        else:
            groups.append([place])
    regions = [whole(frame)] * len(boxes)
    for group in groups:
        region = _eased(around(group), earlier[group[0]], frame)
        for place in group:
            regions[place] = region
    return regions


def _eased(corners: np.ndarray, earlier: Region | None, frame: tuple[int, ...]) -> Region:
    """The region that holds these corners, and is as like the earlier one as it may be."""
    start, stop = corners
    extent = np.maximum(stop - start, _LEAST_ASPECT * (stop - start).max())
    if earlier is None:
        return region_around((start + stop) / 2, extent, frame)
    earlier_start, earlier_stop = corners_of(earlier)
    extent = np.maximum(extent, _EASING * (earlier_stop - earlier_start))
    return region_around(
        ((earlier_start + earlier_stop) / 2).clip(stop - extent / 2, start + extent / 2), extent, frame
    )
