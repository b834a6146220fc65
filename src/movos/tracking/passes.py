"""Solving a video from prompts, in passes that each depend on as few prompts as they can.

A prompt has a pass forwards, up to its object's next prompt, and one backwards, which ends where it meets what was
there. So a change of prompts leaves most passes valid, and gives the same masks as a fresh start with those prompts.
"""

import itertools
import math
import sys
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from movos.errors import MovosError
from movos.io.frame_store import FrameStore, Spool
from movos.metrics.measures import region_similarity
from movos.tracking.identity import Identity, is_lost
from movos.tracking.propagation import Crops, Keyframe, Propagation, merge_masks
from movos.tracking.tracker import Tracker
from movos.types import ABSENT, Frame, ObjectMask, Prompt, SegmentedFrame

MAIN_OBJECT = 1
# From so many objects on, they share the whole frame's features.
_CROWD = 4
# Above the first IoU two masks are as good as equal, and above the second they show the same object.
_EQUAL, _SAME_OBJECT = 0.97, 0.5
MaskAt = Callable[[int], ObjectMask | None]


@dataclass(frozen=True)
class Tracking:
    """What carries prompts. `margin` and `recognises` are `TrackerConfig`'s."""

    tracker: Tracker
    margin: float
    recognises: bool = True


class Pass:
    """One object's masks on one side of a prompt. `step` solves the frame `upcoming`, until it `is_over`.

    A `rival` gives the masks that were there without this prompt, and the pass ends where those are as good. Beyond
    `halfway`, another prompt is nearer. The passes of its `group` go in step with it, and compete for pixels.
    """

    def __init__(
        self,
        start: Callable[[], Propagation | None],
        origin: int,
        direction: int,
        rival: MaskAt | None,
        halfway: float,
        spool: Spool,
    ) -> None:
        self.direction, self.upcoming, self.is_over = direction, origin + direction, False
        self._start, self._rival, self._halfway = start, rival, halfway
        # Passes share one spool, as each spool is an open file.
        self._spool, self._name, self._was_with_rival = spool, object(), False
        self._erased_box: np.ndarray | None = None
        self._latest: dict[int, ObjectMask] = {}
        self.group: Sequence[Pass] = [self]

    @cached_property
    def _propagation(self) -> Propagation | None:
        """None if the prompt says that the object is not there."""
        return self._start()

    def get(self, index: int) -> ObjectMask | None:
        if (mask := self._latest.get(index) or self._spool.get((self._name, index))) is None:
            return None
        # A pass that has reached the other prompt without meeting its rival takes no more than it is sure of.
        has_reached_prompt = not self.is_over and math.isfinite(self._halfway)
        is_contested = has_reached_prompt and (self._is_far(index) or self._propagation is None)
        return None if is_contested and self._rival and _is_present(self._rival(index)) else mask

    def step(self, crops: Crops, keeps: bool = True) -> ObjectMask | None:
        index, running = self.upcoming, [each for each in self.group if not each.is_over]
        tracking = {each: each._propagation for each in running if each._propagation}
        masks = dict(zip(tracking, Propagation.step_together(list(tracking.values()), crops), strict=True))
        for each in running:
            each._take(masks.get(each), crops.frame, keeps)
        return self._latest.get(index)

    def _take(self, mask: ObjectMask | None, frame: Frame, keeps: bool) -> None:
        rival = self._rival(self.upcoming) if self._rival else None
        if mask is None:
            mask = self._erased(rival)
        elif self._rival and self._gives_way(mask, rival, frame):
            mask = None
        if mask is None:
            self.is_over, self._propagation = True, None
            return
        self._latest = {self.upcoming: mask}
        if keeps:
            self._spool[self._name, self.upcoming] = mask
        self.upcoming += self.direction

    def _erased(self, rival: ObjectMask | None) -> ObjectMask | None:
        """An empty mask, for as long as the rival stays on the thing that the prompt has taken away."""
        previous, self._erased_box = self._erased_box, rival.box() if rival else None
        if rival is None or is_lost(previous, self._erased_box):
            return None
        return rival._replace(logits=np.full((1, 1), ABSENT), confidence=0.0)

    def _gives_way(self, mask: ObjectMask, rival: ObjectMask | None, frame: Frame) -> bool:
        overlap = region_similarity(pixels_of(mask, frame), pixels_of(rival, frame))
        has_lost_it = self._was_with_rival and not _is_present(mask)
        self._was_with_rival = overlap > _SAME_OBJECT
        identity = self._propagation and self._propagation.identity
        has_left_shot = bool(identity and identity.has_passed_cut) and _is_present(rival)
        return overlap > (_SAME_OBJECT if self._is_far(frame.index) else _EQUAL) or has_lost_it or has_left_shot

    def _is_far(self, index: int) -> bool:
        return (index - self._halfway) * self.direction >= 0


def pixels_of(mask: ObjectMask | None, frame: Frame) -> np.ndarray:
    """As (H, W) bool."""
    return merge_masks(frame, [mask] if mask else [], has_ids=False).mask


def _is_present(mask: ObjectMask | None) -> bool:
    return mask is not None and mask.box() is not None


@dataclass
class _Stretch:
    """One object's frames from `start` up to its next prompt at `stop`. All but the first open with a prompt."""

    start: int
    stop: float
    prompt: Prompt | None
    automatic: MaskAt | None
    forward: Pass | None = None
    backward: Pass | None = None

    def without_next_prompt(self, index: int) -> ObjectMask | None:
        tracked = self.forward and self.forward.get(index)
        return tracked or (self.automatic(index) if self.automatic else None)


class Solver:
    """The masks that one set of prompts gives. It takes over those of the `earlier` solver's passes that still hold.

    Args:
        mask_of: a prompt's own mask.
        automatic: the masks that objects have with no prompt, by id. Their prompts correct those.
        tracks_backwards: whether an object is also looked for before its first prompt.
    """

    def __init__(
        self,
        frames: FrameStore,
        tracking: Tracking,
        prompts: Sequence[Prompt],
        mask_of: Callable[[Prompt], ObjectMask],
        automatic: Mapping[int, MaskAt],
        tracks_backwards: bool = True,
        earlier: "Solver | None" = None,
    ) -> None:
        self._frames, self._tracking, self._mask_of, self._automatic = frames, tracking, mask_of, automatic
        prompted = {each.object_id for each in prompts}
        in_crowd, known = len(prompted) >= _CROWD, dict(earlier._passes) if earlier else {}
        self._starter: _Starter = earlier._starter if earlier else _Starter(frames, tracking, mask_of)
        self._spool: Spool = earlier._spool if earlier else Spool()
        self._passes: dict[Hashable, list[Pass]] = {}

        first_prompts = {each.object_id: each for each in reversed(prompts) if each.object_id not in automatic}
        starters = [first_prompts[each] for each in sorted(first_prompts)] if tracking.tracker.competes else []

        def pass_from(prompt: Prompt, direction: int, stretch: _Stretch) -> Pass:
            other = stretch.prompt if direction < 0 else None
            # A group's passes go on beyond their objects' corrections, which therefore change no other object.
            is_grouped = prompt in starters and not other
            group = tuple(each for each in starters if each.frame == prompt.frame) if is_grouped else (prompt,)
            key = group, direction, other, in_crowd, stretch.automatic is None
            if key not in known:
                rival = stretch.without_next_prompt if other else stretch.automatic
                halfway = (prompt.frame + other.frame) / 2 if other else direction * math.inf
                starts = [partial(self._starter.propagation_from, each, in_crowd) for each in group]
                known[key] = [Pass(start, prompt.frame, direction, rival, halfway, self._spool) for start in starts]
                for each in known[key]:
                    each.group = known[key]
            self._passes[key] = known[key]
            return known[key][group.index(prompt)]

        self._stretches: dict[int, list[_Stretch]] = {}
        for object_id in sorted({*prompted, *automatic}):
            own_automatic = automatic.get(object_id)
            stretches = self._stretches[object_id] = [_Stretch(frames.first, math.inf, None, own_automatic)]
            own_prompts = [each for each in prompts if each.object_id == object_id]
            for prompt in sorted(own_prompts, key=lambda each: each.frame):
                before, after = stretches[-1], _Stretch(prompt.frame, math.inf, prompt, own_automatic)
                before.stop, after.forward = prompt.frame, pass_from(prompt, 1, after)
                if before.prompt or tracks_backwards:
                    before.backward = pass_from(prompt, -1, before)
                stretches.append(after)

    def stream(self, keeps: bool) -> Iterator[SegmentedFrame]:
        """Every frame in order. Unless it `keeps` the masks for a later solver, it lets go of the passes behind it."""
        if not keeps:
            self._passes = {}
        self._solve_automatic(sys.maxsize)
        for index in itertools.count(self._frames.first):
            stretches = [self._stretch_at(object_id, index) for object_id in self._stretches]
            self._settle([each for each in stretches if not (each.prompt and each.start == index)])
            if (frame := self._frames.get(index)) is None:
                return
            crops = Crops(frame, self._tracking.tracker)
            masks = [mask for each in stretches if (mask := self._mask_in(each, crops, keeps))]
            for stretch in stretches:
                if not keeps and stretch.stop == index + 1:
                    stretch.forward = stretch.backward = None
            yield merge_masks(frame, masks, has_ids=len(stretches) > 1)

    def mask_at(self, object_id: int, index: int) -> ObjectMask | None:
        """Solves no more than this needs."""
        if object_id not in self._stretches:
            raise MovosError(f"There is no object {object_id}.")
        stretch = self._stretch_at(object_id, index)
        self._solve_automatic(int(stretch.stop) if stretch.backward else index)
        self._settle([stretch])
        self._run([(stretch.forward, index + 1)], direction=1)
        return self._mask_in(stretch, Crops(self._frames[index], self._tracking.tracker), keeps=True)

    def _solve_automatic(self, last: int) -> None:
        """Ahead of the passes: its method reads ahead, so taking turns would mean a seek for each frame."""
        if mask_at := self._automatic.get(MAIN_OBJECT):
            mask_at(last)

    def _stretch_at(self, object_id: int, index: int) -> _Stretch:
        stretches = self._stretches[object_id]
        return stretches[bisect_right(stretches, index, key=lambda each: each.start) - 1]

    def _mask_in(self, stretch: _Stretch, crops: Crops, keeps: bool) -> ObjectMask | None:
        index, forward = crops.frame.index, stretch.forward
        if stretch.prompt and stretch.start == index:
            return self._mask_of(stretch.prompt)
        if forward and not forward.is_over and forward.upcoming == index and (mask := forward.step(crops, keeps)):
            return mask
        return (stretch.backward and stretch.backward.get(index)) or stretch.without_next_prompt(index)

    def _settle(self, stretches: Sequence[_Stretch]) -> None:
        """A backward pass must have ended before any frame of its stretch is final."""
        closed = [each for each in stretches if each.backward]
        self._run([(each.forward, each.stop) for each in closed], direction=1)
        self._run([(each.backward, each.start if each.prompt else each.start - 1) for each in closed], direction=-1)

    def _run(self, goals: Sequence[tuple[Pass | None, float]], direction: int) -> None:
        """Takes each pass up to its limit. They go in step, so that they share frames and features."""
        while due := [
            each for each, limit in goals if each and not each.is_over and (limit - each.upcoming) * direction > 0
        ]:
            index = min((each.upcoming for each in due), key=lambda index: index * direction)
            crops = Crops(self._frames[index], self._tracking.tracker)
            for each in due:
                if each.upcoming == index:
                    each.step(crops)


class _Starter:
    """Encodes prompted frames. The latest one's features are kept, for its other objects and the other direction."""

    def __init__(self, frames: FrameStore, tracking: Tracking, mask_of: Callable[[Prompt], ObjectMask]) -> None:
        self._frames, self._tracking, self._mask_of = frames, tracking, mask_of
        self._crops: Crops | None = None

    def propagation_from(self, prompt: Prompt, in_crowd: bool) -> Propagation | None:
        tracker, margin = self._tracking.tracker, self._tracking.margin
        if self._crops is None or self._crops.frame.index != prompt.frame:
            self._crops = Crops(self._frames[prompt.frame], tracker)
        frame = self._crops.frame
        if not (mask := pixels_of(self._mask_of(prompt), frame)).any():
            return None
        keyframe = Keyframe.of(mask, self._crops, tracker, margin, in_crowd)
        identity = Identity(frame, mask) if self._tracking.recognises else None
        return Propagation(tracker, margin, [keyframe], prompt.object_id, in_crowd, identity)
