"""The main object's masks with no prompt, kept so that prompts can correct them."""

import itertools
from collections.abc import Callable, Iterator

from movos.imaging import whole
from movos.io.frame_store import FrameStore, Spool
from movos.tracking.passes import MAIN_OBJECT
from movos.tracking.propagation import merge_masks
from movos.types import ObjectMask, SegmentedFrame


class AutomaticTrack:
    """It is solved as far as it is asked for. `find` starts the method on the frames."""

    def __init__(self, frames: FrameStore, find: Callable[[FrameStore], Iterator[SegmentedFrame]]) -> None:
        self._frames, self._find, self._masks = frames, find, Spool()
        self._results: Iterator[SegmentedFrame] | None = None

    def stream(self) -> Iterator[SegmentedFrame]:
        for index in itertools.count(self._frames.first):
            if index in self._masks and (frame := self._frames.get(index)):
                yield merge_masks(frame, [self._masks[index]], has_ids=False)
            elif result := self._solve_until(index):
                yield result
            else:
                return

    def mask_at(self, index: int) -> ObjectMask | None:
        if index not in self._masks:
            self._solve_until(index)
        return self._masks.get(index)

    def _solve_until(self, index: int) -> SegmentedFrame | None:
        # A method that has failed or was interrupted cannot go on, and starts again at the next call.
        results, self._results = self._results or self._find(self._frames), None
        for result in results:
            self._masks[result.index] = result.tracked[0] if result.tracked else _as_object(result)
            if result.index == index:
                self._results = results
                return result
        self._results = results
        return None


def _as_object(result: SegmentedFrame) -> ObjectMask:
    logits = result.logits if result.ids else result.logits.max(keepdims=True)
    return ObjectMask(MAIN_OBJECT, whole(result.logits.shape), logits, result.object_confidence.get(MAIN_OBJECT, 0.0))
