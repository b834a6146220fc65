"""The guide of the fast refiner: maps at half the image's size that say where the object probably is."""

from typing import NamedTuple

import cv2
import numpy as np

from movos.flow.estimators import Dis
from movos.flow.fields import resize_flow, warp
from movos.imaging import resize

CHANNELS = 5
_COLOUR_BINS = 12
# The difference from the object's own motion, in pixels of the guide, at which that map is half lit.
_HALF_LIT = 1.0


class Alignment(NamedTuple):
    """The `flow` from an image back to the one before it, and the uint8 `error` of warping that one by it."""

    flow: np.ndarray
    error: np.ndarray

    @classmethod
    def between(cls, image: np.ndarray, previous: np.ndarray) -> "Alignment":
        small, previous_small = halved(image), halved(previous)
        flow = resize_flow(Dis().field(image, previous), small.shape)
        error = cv2.cvtColor(cv2.absdiff(warp(previous_small, flow), small), cv2.COLOR_RGB2GRAY)
        return cls(flow, cv2.convertScaleAbs(error, alpha=4))


def halved(image: np.ndarray) -> np.ndarray:
    return resize(image, (image.shape[0] // 2, image.shape[1] // 2))


def colour_bins(image: np.ndarray) -> np.ndarray:
    """Each pixel's bin in a colour histogram, at the guide's size."""
    red, green, blue = cv2.split(halved(image).astype(np.uint16) * _COLOUR_BINS // 256)
    return (red * _COLOUR_BINS + green) * _COLOUR_BINS + blue


def colour_counts(bins: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The (2, bins) histograms of the object and of the background, from a uint8 soft mask."""
    shares = mask.ravel() / 255
    return np.stack([np.bincount(bins.ravel(), weights, _COLOUR_BINS**3) for weights in (shares, 1 - shares)])


def guide_maps(previous_mask: np.ndarray, alignment: Alignment, bins: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(h, w, CHANNELS) uint8, from the uint8 soft mask of the previous image and the reference's `colour_counts`."""
    warped = warp(previous_mask, alignment.flow)
    object_flow = np.array(cv2.mean(alignment.flow, (warped > 127).view(np.uint8))[:2], np.float32)
    other_motion = cv2.magnitude(*cv2.split(alignment.flow - object_flow))
    moves_apart = cv2.convertScaleAbs(other_motion / (other_motion + _HALF_LIT), alpha=255)
    # A colour that the reference lacks comes out as 0.5.
    on_object, on_background = counts / counts.sum(1, keepdims=True).clip(1) + 1e-4
    colour = (255 * on_object / (on_object + on_background)).astype(np.uint8)[bins]
    return cv2.merge([warped, previous_mask, alignment.error, moves_apart, colour])
