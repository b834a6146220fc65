"""Masks in colours: a palette, or paint that may have soft edges or JPEG's noise. Each colour is an object."""

import cv2
import numpy as np
from PIL import Image

from movos.errors import MovosError
from movos.rendering import PALETTE, VOID

SQUARE = np.ones((3, 3), np.uint8)
NOISE = 32  # Colours that differ by less than this are one colour.
PHOTOGRAPH = "looks like a photograph, not a mask. Paint each object in one colour on black, or keep a cut-out's alpha."


def ids_of_colours(colours: np.ndarray) -> np.ndarray | None:
    """Undoes `PALETTE[ids]`, with void as 0. None if there is another colour, or no background."""
    codes, known = colours @ [65536, 256, 1], PALETTE @ [65536, 256, 1]
    ids = np.argsort(known).astype(np.uint8).take(np.sort(known).searchsorted(codes), mode="clip")
    return ids * (ids != VOID) if codes.min() == 0 and np.array_equal(known[ids], codes) else None


def has_object_palette(image: Image.Image) -> bool:
    """Whether indices are object ids, and not a PNG optimiser's shades, which are nowhere three pixels thick."""
    colours, ids = np.reshape(image.getpalette() or [0, 0, 0], (-1, 3)), np.asarray(image)
    used = np.flatnonzero(image.histogram()[: min(VOID, len(colours))])
    if colours[0].any() or not np.ptp(colours, axis=1).any():
        return False
    if np.array_equal(colours[used], PALETTE[used]):
        return True
    solid = np.unique(ids[cv2.morphologyEx(ids, cv2.MORPH_GRADIENT, SQUARE) == 0])
    return 2 * len(solid) > len(used) and len(used) <= 64


def painted_ids(colours: np.ndarray, source: object, paints: list[np.ndarray]) -> np.ndarray:
    """(H, W, 3) uint8 to (H, W) ids. An id is its colour's place in `paints`, which new colours join, top first."""
    is_flat = cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, SQUARE).max(2) <= NOISE // 4
    _, first, counts = np.unique(colours[is_flat] @ [65536, 256, 1], return_index=True, return_counts=True)
    left, inks = colours[is_flat][first[np.argsort(-counts, kind="stable")]].astype(int), []
    while len(left):
        inks.append(left[0])
        left = left[np.abs(left - left[0]).max(1) >= NOISE]
    if is_flat.mean() < 0.5 or len(inks) + len(paints) > VOID:
        raise MovosError(f"{source} {PHOTOGRAPH}")
    # The background is the colour with the largest share of the edge. Black and white have a head start.
    shares = [(np.abs(border(colours) - ink).max(1) < NOISE).mean() for ink in inks]
    head_starts = [0.9 * (ink.max() < NOISE) + 0.6 * (ink.min() > 255 - NOISE) for ink in inks]
    background = inks.pop(np.add(shares, head_starts).argmax())
    ids, distance = np.zeros(is_flat.shape, np.uint8), _distance(colours, background)
    cores = [(is_flat & (_distance(colours, ink) < NOISE), ink) for ink in inks]
    for core, ink in sorted(cores, key=lambda pair: pair[0].argmax()):
        if all(np.abs(paint - ink).max() >= NOISE for paint in paints):
            paints.append(ink)
        ids[core] = 1 + np.abs(np.array(paints) - ink).max(1).argmin()
    if cores:  # What is not flat belongs to the nearest object. These labels count the zeros in reading order, from 1.
        _, nearest = cv2.distanceTransformWithLabels(1 - ids.clip(0, 1), cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL)
        ids = ids[ids > 0][nearest - 1]
    if is_photograph(colours, distance >= NOISE, np.array([background, *paints], np.uint8)[ids]):
        raise MovosError(f"{source} {PHOTOGRAPH}")
    # A soft edge is cut halfway between the background and the paint beside it.
    inside = is_flat | (distance > cv2.dilate(distance, SQUARE, iterations=2) // 2)
    return ids.clip(1) * (inside & (distance >= NOISE))


def is_photograph(image: np.ndarray, marked: np.ndarray, paint: np.ndarray) -> bool:
    """Whether what is marked is both grainy, unlike a soft edge, and far from its `paint`, unlike JPEG's noise."""
    inner = cv2.erode(marked.view(np.uint8), SQUARE, iterations=4).view(bool)
    grain = image[inner].astype(int) - cv2.medianBlur(image, 5)[inner]
    is_off = np.atleast_3d(cv2.absdiff(image, paint))[inner].max(1) > 24
    return bool(len(grain) > 100 and min(np.mean(grain > 1), np.mean(grain < -1)) > 0.13 and is_off.mean() > 0.25)


def border(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _distance(colours: np.ndarray, colour: np.ndarray) -> np.ndarray:
    return np.maximum.reduce(cv2.split(cv2.absdiff(colours, np.append(colour, 0).astype(float))))
