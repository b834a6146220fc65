"""The `best` preset: the network says which object is meant, and SAM follows it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

import numpy as np

from movos.media.logits import Scored
from movos.media.segmentation import Segmentation
from movos.tracking.continuity import Link, Thumbnail, trust_at_any_rate
from movos.tracking.election import Candidate, elect, nominate
from movos.tracking.pursuit import Pursuit
from movos.tracking.sam import Sam
from movos.tracking.spool import Spool, open_spool
from movos.tracking.track import ABSENT


def follow_network(sam: Sam, scored: Iterable[Scored]) -> Iterator[Segmentation]:
    """From each frame with the network's (H, W) logits. Results come a window at a time."""
    shot = _Shot(sam)
    for (_, number), linked in groupby(_linked(scored, sam.settings.window), attrgetter("window")):
        shot = shot if number else _Shot(sam)
        with open_spool() as images, open_spool() as logits:
            confidences, links = [], []
            for each in linked:
                images[each.index], logits[each.index] = each.image, each.logits.astype(np.float16)
                confidences.append(each.confidence)
                links.append(each.link)
            trusts = trust_at_any_rate(confidences, links[1:], sam.settings.least_trust)
            yield from shot.solve(images, logits, trusts)


@dataclass(frozen=True)
class _Linked:
    """`window` is the shot's first index and a number within the shot. `link` is with the frame before."""

    index: int
    window: tuple[int, int]
    image: np.ndarray
    logits: np.ndarray
    confidence: float
    link: Link


def _linked(scored: Iterable[Scored], window: int) -> Iterator[_Linked]:
    previous, start = None, 0
    for index, (image, logits) in enumerate(scored):
        thumbnail = Thumbnail.of(image, logits)
        if previous is None or previous.is_cut_from(thumbnail):
            start, link = index, Link()
        else:
            link = previous.link(thumbnail)
        yield _Linked(index, (start, (index - start) // window), image, logits, thumbnail.confidence(), link)
        previous = thumbnail


class _Shot:
    """The frames between two cuts. Those elected in one window stand again in the next, which keeps the object."""

    def __init__(self, sam: Sam) -> None:
        self.sam = sam
        self.elected: list[Candidate] = []
        self.forward: Pursuit | None = None

    def solve(self, images: Spool[np.ndarray], logits: Spool[np.ndarray], trusts: np.ndarray) -> Iterator[Segmentation]:
        """One window. Both spools hold its frames by their index in the video."""
        sam, settings, start = self.sam, self.sam.settings, min(images)
        # A full window decides by itself, but the few frames at the end of a shot must not outvote those before them.
        carried, share = self.elected[: settings.references], len(trusts) / settings.window
        count = math.ceil(settings.candidates * share) if carried else settings.candidates
        fresh = [
            Candidate.of(sam, start + each, images[start + each], logits[start + each].astype(np.float32), trusts[each])
            for each in nominate(trusts, count, settings.least_trust)
        ]
        if not (candidates := carried + fresh):
            for index in images:
                yield Segmentation(image := images[index], np.full(image.shape[:2], ABSENT))
            return
        self.elected = elect(sam, candidates, np.array([1 - share] * len(carried) + [1] * len(fresh)))
        leader, references = self.elected[0], [each.close.memory for each in self.elected]
        views = {each.close.memory.index: each.close.view for each in self.elected}

        earlier, backward = range(start, references[0].index), Pursuit(sam, [references], leader.box)
        found = {index: backward.step(index, images[index], views.get(index)) for index in reversed(earlier)}
        if self.forward is None or references[0].index >= start:
            self.forward = Pursuit(sam, [references], leader.box)
        self.forward.tracks[0].references = references
        for index in images:
            image = images[index]
            yield (found.pop(index, None) or self.forward.step(index, image, views.get(index))).on(image)
