"""What is remembered of one object, and choosing among SAM's masks for it."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from movos.tracking.sam import RECENT_POINTERS, Features, Memory, Offers, Sam

ABSENT = np.float32(-20)


class Sighting(NamedTuple):
    """`logits` are at stride 4 of what SAM saw."""

    logits: np.ndarray
    pointer: np.ndarray
    is_seen: bool


def choose(offers: Offers, bonus: np.ndarray | float = 0.0) -> Sighting:
    """The mask of which SAM expects the highest IoU, once each has its `bonus`."""
    best, is_seen = np.argmax(offers.quality + bonus), offers.presence > 0
    logits = offers.logits[best]
    return Sighting(logits if is_seen else np.full_like(logits, ABSENT), offers.pointers[best], is_seen)


class Track:
    """The first reference is always attended to. Of the others, those nearest in time are."""

    def __init__(self, sam: Sam, references: Sequence[Memory]) -> None:
        self.sam, self.references = sam, references
        self.recent: deque[Memory] = deque(maxlen=RECENT_POINTERS)

    def offers(self, index: int, features: Features) -> Offers:
        first, *others = self.references
        nearest = sorted(others, key=lambda memory: abs(memory.index - index))
        return self.sam.find(index, features, [first, *nearest], list(self.recent))

    def remember(self, index: int, features: Features, sighting: Sighting) -> None:
        self.recent.appendleft(self.sam.memorise(index, features, *sighting))
