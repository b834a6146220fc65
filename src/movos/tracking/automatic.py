"""The masks that a method finds with no prompt, kept so that prompts can correct them."""

import itertools
import sys
from collections.abc import Callable, Iterator
from functools import partial

from movos.imaging import whole
from movos.io.frame_store import FrameStore, Spool
from movos.tracking.passes import MAIN_OBJECT, MaskAt
from movos.tracking.propagation import merge_masks
from movos.types import ObjectMask, SegmentedFrame


class AutomaticTrack:
    """It is solved as far as it is asked for. `find` starts the method on the frames.

    Attributes:
        has_ids: whether the method has given ids, and not just the main object.
    """

    def __init__(self, frames: FrameStore, find: Callable[[FrameStore], Iterator[SegmentedFrame]]) -> None:
        self._frames, self._find, self._masks, self.has_ids = frames, find, Spool(), False
        self._results: Iterator[SegmentedFrame] | None = None
        # The frames that each object has a mask in.
        self._spans: dict[int, range] = {}

    def stream(self) -> Iterator[SegmentedFrame]:
        for index in itertools.count(self._frames.first):
            if index in self._masks and (frame := self._frames.get(index)):
                yield merge_masks(frame, list(self._masks[index].values()), self.has_ids)
            elif result := self._solve_until(index):
                yield result
            else:
                return

    def by_object(self) -> dict[int, MaskAt]:
        """Which objects there are, if not just the main one, is known only once all frames are solved."""
        self._mask_at(MAIN_OBJECT, self._frames.first)
        if self.has_ids:
            self._solve_until(sys.maxsize)
        return {each: partial(self._mask_at, each) for each in (self._spans if self.has_ids else [MAIN_OBJECT])}

    def _mask_at(self, object_id: int, index: int) -> ObjectMask | None:
        if index not in self._masks:
            self._solve_until(index)
        return self._masks[index].get(object_id) if index in self._spans.get(object_id, ()) else None

    def _solve_until(self, index: int) -> SegmentedFrame | None:
        # A method that has failed or was interrupted cannot go on, and starts again at the next call.
        results, self._results = self._results or self._find(self._frames), None
        for result in results:
            self._keep(result)
            if result.index == index:
                self._results = results
                return result
        self._results = results
        return None

    def _keep(self, result: SegmentedFrame) -> None:
        self.has_ids = result.object_ids is not None
        masks = result.tracked if result.tracked or self.has_ids else [_as_object(result)]
        self._masks[result.index] = {each.object_id: each for each in masks}
        for each in masks:
            span = self._spans.get(each.object_id, range(result.index, 0))
            self._spans[each.object_id] = range(span.start, max(span.stop, result.index + 1))


def _as_object(result: SegmentedFrame) -> ObjectMask:
    logits = result.logits if result.ids else result.logits.max(keepdims=True)
    return ObjectMask(MAIN_OBJECT, whole(result.logits.shape), logits, result.object_confidence.get(MAIN_OBJECT, 0.0))
