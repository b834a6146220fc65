"""The whole CRF: an embedding for the unary term, the solver, and a refiner for the higher-order term."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from movos.config import CrfSettings
from movos.errors import MovosError
from movos.flow.estimators import FlowEstimator
from movos.methods.crf.refiners import Refiner
from movos.methods.crf.solver import solve
from movos.methods.crf.unary import UnaryTerm
from movos.tracking.timeline import Timeline
from movos.types import SegmentedFrame


@dataclass(frozen=True)
class Crf:
    """It has no `embedding` where another method gives the unary term, and no `refiner` in the first two rows."""

    embedding: UnaryTerm | None
    refiner: Refiner | None
    flow: FlowEstimator
    settings: CrfSettings

    def propagate(self, timeline: Timeline) -> Iterator[SegmentedFrame]:
        """Semi-supervised VOS, as in the paper: one object, whose mask in the first frame is given."""
        prompt, *others = timeline.prompts
        if others or prompt.frame or self.embedding is None:
            raise MovosError("The CRF follows one object from the first frame. Without a CRF, the tracker does more.")
        unaries = self.embedding.stream(timeline.frame_of(prompt), prompt.mask, timeline.frames.read(1))
        yield from self.solve(unaries, first_is_given=True)

    def solve(self, unaries: Iterable[SegmentedFrame], first_is_given: bool = False) -> Iterator[SegmentedFrame]:
        return solve(unaries, self.settings, self.flow, self.refiner, first_is_given)
