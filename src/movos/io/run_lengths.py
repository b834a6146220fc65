"""Masks as COCO stores them."""

from collections.abc import Sequence

import cv2
import numpy as np


def run_lengths(mask: np.ndarray) -> list[int]:
    """Of a bool mask: down the columns, and starting with the background."""
    pixels = cv2.transpose(mask.view(np.uint8)).view(bool).ravel()
    changes = np.flatnonzero(np.diff(pixels, prepend=False))
    return np.diff(changes, prepend=0, append=len(pixels)).tolist()


def compressed(runs: Sequence[int]) -> str:
    """From the fourth on, a run is stored as its difference to the last of its kind, in characters of five bits."""
    characters = []
    for position, run in enumerate(runs):
        rest, has_more = run - runs[position - 2] if position > 2 else run, True
        while has_more:
            rest, bits = divmod(rest, 32)
            has_more = rest != (-1 if bits & 16 else 0)
            characters.append(chr(48 + bits + 32 * has_more))
    return "".join(characters)
