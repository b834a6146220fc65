"""Sharing out a network's mask among the tracked objects. What is left over may be a new one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from movos.imaging import corners_of
from movos.methods.discovery.change import Change
from movos.tracking.propagation import search_region, union
from movos.types import ABSENT, ObjectMask

# Masks are compared on a grid of so many pixels along its longer side.
_SIDE = 384
_LEAST_PIXELS = 40
# A region joins the object that it touches if it has less than this share of its area.
_PART = 0.6
# The share of an object that a proposal must cover to speak for it.
_COVERED = 0.6
# A patch is an object of its own once it is this share of its width away.
_GAP = 0.4
_SURE, _MOVING = 4.0, 0.1
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))


class Verdict(NamedTuple):
    """`backed` has the new mask of each object that the proposal covers, by its place among the tracked ones."""

    backed: dict[int, ObjectMask]
    left_over: list[ObjectMask]


def share_out(
    proposal: ObjectMask,
    tracked: Sequence[ObjectMask],
    may_grow: Sequence[bool],
    change: Change,
    frame: tuple[int, ...],
) -> Verdict:
    """An object that `may_grow`, as it does while it enters the frame, takes what touches it at any size."""
    if (box := proposal.box()) is None:
        return Verdict({}, [])
    near = {place: at for place, each in enumerate(tracked) if (at := each.box()) is not None and _meet(at, box)}
    region = search_region(union([box, *near.values()]), frame, margin=1.1)
    extent = np.diff(corners_of(region), axis=0)[0]
    grid = ObjectMask(0, region, np.zeros(np.maximum(extent * _SIDE // extent.max(), 1), np.float32))
    proposed = proposal.resampled_to(grid).clip(-_SURE, _SURE)
    own = {place: tracked[place].resampled_to(grid).clip(-_SURE, _SURE) for place in near}
    areas = {place: np.count_nonzero(logits > 0) for place, logits in own.items()}
    taken = np.max([np.full_like(proposed, -_SURE), *own.values()], axis=0) > 0

    backed = {}
    for place, logits in own.items():
        if np.count_nonzero((logits > 0) & (proposed > 0)) > _COVERED * areas[place]:
            # Along its edge the two are averaged, and it loses a region that the proposal lacks, unless that moves.
            is_own = _widened(logits > 0) & ~(taken & (logits <= 0))
            backed[place] = np.where(is_own, (logits + proposed) / 2, -_SURE)
            for part in _parts((logits > 0) & (proposed <= 0)):
                is_moving = change.is_rigid and change.share_in(grid._replace(logits=part - np.float32(0.5))) > _MOVING
                backed[place] = np.where(part, logits if is_moving else proposed, backed[place])

    # Each part that has no object, with its logits and any object that it has come away from.
    loose: list[tuple[np.ndarray, np.ndarray, int | None]]
    loose = [(part, proposed, None) for part in _parts((proposed > 0) & ~taken)]
    for place, logits in backed.items():
        for part in _strays(logits > 0):
            loose.append((part, logits, place))
            backed[place] = np.where(_widened(part), -_SURE, backed[place])

    left_over = []
    for part, logits, former in loose:
        contacts = {place: np.count_nonzero(own[place][_widened(part)] > 0) for place in backed if place != former}
        host = max(filter(contacts.get, contacts), key=contacts.__getitem__, default=None)
        if host is not None and (may_grow[host] or np.count_nonzero(part) < _PART * areas[host]):
            backed[host] = np.where(part, logits, backed[host])
        else:
            left_over.append(_only(part, logits))
    return Verdict(
        {place: tracked[place]._replace(region=region, logits=logits) for place, logits in backed.items()},
        [grid._replace(logits=logits) for logits in left_over],
    )


def _meet(first: np.ndarray, second: np.ndarray) -> bool:
    return bool((first[:2] < second[2:]).all() and (first[2:] > second[:2]).all())


def _widened(mask: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), _DISC).view(bool)


def _only(part: np.ndarray, logits: np.ndarray) -> np.ndarray:
    return np.where(part, logits, np.where(logits > 0, ABSENT, logits))


def _parts(mask: np.ndarray) -> Iterator[np.ndarray]:
    """The connected parts of a bool mask that are more than a sliver along an edge."""
    thick = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _DISC)
    _, numbers = cv2.connectedComponents(mask.view(np.uint8))
    for number in np.unique(numbers[thick > 0]):
        yield numbers == number


def _strays(mask: np.ndarray) -> Iterator[np.ndarray]:
    """Patches that have come away from the largest, such as one of two cars that entered together."""
    count, numbers, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    if count > 2:
        areas = stats[:, cv2.CC_STAT_AREA]
        distances = cv2.distanceTransform((numbers != 1 + areas[1:].argmax()).view(np.uint8), cv2.DIST_L2, 3)
        for number in range(1, count):
            if areas[number] >= _LEAST_PIXELS and distances[numbers == number].min() > _GAP * areas[number] ** 0.5:
                yield numbers == number
