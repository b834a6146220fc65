"""The stretches of a result that are worth a person's look."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from movos.types import SegmentedFrame

LEAST_CONFIDENCE = 0.8
# Doubts that are at most so many frames apart are one stretch.
_GAP = 5


@dataclass
class Doubt:
    """Frames `first` to `last` of one object. `confidence` is the lowest there, and 0 if it vanishes or comes back."""

    object_id: int
    first: int
    last: int
    confidence: float


@dataclass
class Doubts:
    """Takes the frames of a result in order.

    Example:
        >>> Doubts.of(timeline.propagate()).stretches
        [Doubt(object_id=1, first=40, last=44, confidence=0.52)]
    """

    stretches: list[Doubt] = field(default_factory=list)
    _latest: dict[int, Doubt] = field(default_factory=dict, repr=False)
    _seen: set[int] = field(default_factory=set, repr=False)
    _present: set[int] = field(default_factory=set, repr=False)

    @classmethod
    def of(cls, frames: Iterable[SegmentedFrame]) -> "Doubts":
        doubts = cls()
        for frame in frames:
            doubts.note(frame)
        return doubts

    def note(self, frame: SegmentedFrame) -> None:
        present = set(frame.ids)
        # An object's first entrance is no cause for doubt.
        changed = (present ^ self._present) & self._seen
        self._present, self._seen = present, self._seen | present
        for object_id, confidence in (frame.object_confidence | dict.fromkeys(changed, 0.0)).items():
            if confidence >= LEAST_CONFIDENCE:
                continue
            if (latest := self._latest.get(object_id)) and frame.index - latest.last <= _GAP:
                latest.last, latest.confidence = frame.index, min(latest.confidence, confidence)
            else:
                self._latest[object_id] = Doubt(object_id, frame.index, frame.index, confidence)
                self.stretches.append(self._latest[object_id])
