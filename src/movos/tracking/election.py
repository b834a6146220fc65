"""Choosing references among the network's masks. Its surest mask can be of the wrong thing, but most are not."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from movos.media.logits import to_frame
from movos.media.windows import bounding_box, whole
from movos.metrics.measures import region_similarity
from movos.tracking.pursuit import View
from movos.tracking.sam import Memory, Sam
from movos.tracking.track import choose

# Two candidates mean the same object if each one leads SAM to the other's mask with the first IoU, and different
# objects if, in the whole frame, it leads SAM to something with less than the second.
_ALLIED, _ELSEWHERE = 0.8, 0.1


@dataclass(frozen=True)
class Look:
    """A frame's object in one view. `mask` covers the view's window."""

    view: View
    mask: np.ndarray
    memory: Memory

    def found_from(self, sam: Sam, other: "Look") -> np.ndarray:
        """The mask that SAM gives here, knowing only the other look."""
        offers = sam.match(self.memory.index, self.view.features, other.memory)
        return to_frame(choose(offers).logits, self.mask.shape) > 0


@dataclass(frozen=True)
class Candidate:
    trust: float
    box: np.ndarray | None
    close: Look
    wide: Look

    @classmethod
    def of(cls, sam: Sam, index: int, image: np.ndarray, logits: np.ndarray, trust: float) -> "Candidate":
        def look(view: View, mask: np.ndarray) -> Look:
            return Look(view, mask, sam.reference(index, view.features, mask))

        box, mask = bounding_box(logits > 0), np.zeros(logits.shape, bool)
        view = View.of(sam, image, box)
        logits = logits[view.window]
        mask[view.window] = (
            to_frame(sam.redraw(view.features, logits) if sam.settings.redraw else logits, logits.shape) > 0
        )
        close = look(view, mask[view.window])
        return cls(
            trust, box, close, close if view.window == whole(mask.shape) else look(View.of(sam, image, None), mask)
        )

    def overlap(self, sam: Sam, other: "Candidate") -> float:
        """How well the other candidate's object, followed to this frame, fits this one's mask."""
        overlap = region_similarity(self.close.found_from(sam, other.close), self.close.mask)
        if overlap > _ELSEWHERE and self.wide is not self.close:
            # In a close view SAM settles for a look-alike, if the object itself is outside it.
            found = self.wide.found_from(sam, other.wide)
            if found.any() and region_similarity(found, self.wide.mask) < _ELSEWHERE:
                return 0.0
        return overlap


def nominate(trust: np.ndarray, count: int, least: float) -> list[int]:
    """The most trusted frame in each of `count` stretches, so that no one moment has all the say."""
    stretches = np.array_split(np.arange(len(trust)), min(count, len(trust)))
    best = (int(stretch[trust[stretch].argmax()]) for stretch in stretches)
    return [index for index in best if trust[index] > least]


def elect(sam: Sam, candidates: Sequence[Candidate], votes: np.ndarray) -> list[Candidate]:
    """The candidate whose object the others show too, and then its allies, strongest first.

    `votes` say how much each candidate's own opinion counts, beside its trust.
    """
    trust, overlaps = np.array([each.trust for each in candidates]), np.eye(len(candidates))
    if sam.settings.vote:
        for one, other in permutations(range(len(candidates)), 2):
            overlaps[one, other] = candidates[other].overlap(sam, candidates[one])
    leader, *others = np.argsort(-trust * ((overlaps + overlaps.T) @ (votes * trust)), kind="stable")
    allies = [each for each in others if min(overlaps[leader, each], overlaps[each, leader]) > _ALLIED]
    return [candidates[each] for each in (leader, *allies)]
