"""One video's state: its frames, its prompts, and each object's memory bank."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from movos.errors import BrokenInputError, MovosError
from movos.io.frame_store import FrameStore, Spool
from movos.io.given_mask import MaskLike, read_given_mask
from movos.rendering import VOID
from movos.tracking.propagation import Keyframe, ObjectMask, Propagation, encode_prompts, merge_masks
from movos.tracking.tracker import MemoryBank, Tracker
from movos.types import Frame, Prompt, SegmentedFrame

Method = Callable[["Timeline"], Iterator[SegmentedFrame]]


class Timeline:
    """A video that is being segmented. `Segmenter.open` makes one. It serves one thread at a time.

    Example:
        >>> timeline = Segmenter().open("clip.mp4")
        >>> timeline.add(frame=0, object=1, mask="dog.png")
        >>> timeline.add(frame=40, object=2, mask="ball.png")
        >>> for frame in timeline.propagate():
        ...     print(frame.ids)

    Attributes:
        frames: the video's frames, by index.
        prompts: the objects' given masks.
        tracks_backwards: whether an object is also looked for before its first prompt.
    """

    def __init__(self, frames: FrameStore, method: Method, prompts: Sequence[Prompt] = ()) -> None:
        self.frames, self.prompts, self._method = frames, list(prompts), method
        self.tracks_backwards, self._paints = True, list[np.ndarray]()
        self._forward: dict[tuple[int, ...], Propagation] = {}

    @property
    def banks(self) -> dict[int, MemoryBank]:
        """Each object's memory bank, as of the latest frame that the tracker has reached."""
        return {key: bank for each in self._forward.values() for key, bank in each.banks.items()}

    def add(self, frame: int = 0, object: int | None = None, *, mask: MaskLike) -> SegmentedFrame:
        """Marks objects in one frame, in place of any earlier mask of theirs there.

        Args:
            frame: the frame's index, from 0.
            object: an id from 1 to 254, for all that the mask marks. By default the mask's own ids hold.
            mask: a file, or an (H, W) array of ids, bools or probabilities.

        Returns:
            That frame, with all that is marked in it.
        """
        if object is not None and not 0 < operator.index(object) < VOID:
            raise MovosError(f"There can be no object {object}. Use ids from 1 to {VOID - 1}.")
        added = read_given_mask(mask, self._paints).prompts(operator.index(frame), object)
        marked = self.frame_of(added[0])
        replaced = {(each.frame, each.object_id) for each in added}
        self.prompts = [each for each in self.prompts if (each.frame, each.object_id) not in replaced] + added
        masks = [ObjectMask.given(each.object_id, each.mask) for each in self.prompts if each.frame == frame]
        return merge_masks(marked, masks, _shows_ids(self.prompts))

    def remove(self, object: int) -> None:
        """Forgets an object, with all its prompts."""
        if all(each.object_id != object for each in self.prompts):
            raise MovosError(f"There is no object {object} to remove.")
        self.prompts = [each for each in self.prompts if each.object_id != object]

    def propagate(self) -> Iterator[SegmentedFrame]:
        """Every frame in order, with the masks of the prompted objects, or with no prompt those of the main object."""
        self._forward = {}
        lone_id = self.prompts[0].object_id if _shows_ids(self.prompts) else None
        return self._finished(self._method(self), lone_id)

    def _finished(self, results: Iterator[SegmentedFrame], lone_id: int | None) -> Iterator[SegmentedFrame]:
        try:
            for result in results:
                if lone_id and result.object_ids is None:
                    result = replace(result, object_ids=np.full(result.logits.shape, lone_id, np.uint8))
                # A copy, as the caller may draw on the image while later frames still need it.
                yield replace(result, image=result.image.copy(), flow_fields={})
        except MovosError:
            if self.frames.failure is None:
                raise
        # The frames before a break in the input have had their masks by now.
        if failure := self.frames.failure:
            if self.frames.count_read:
                raise BrokenInputError(f"The input broke at frame {self.frames.count_read}. {failure}") from failure
            raise failure

    def frame_of(self, prompt: Prompt) -> Frame:
        """Refuses a prompt that does not fit the video."""
        frame = self.frames[prompt.frame]
        if prompt.mask.shape != frame.image.shape[:2]:
            sizes = [f"{shape[1]}x{shape[0]}" for shape in (prompt.mask.shape, frame.image.shape)]
            raise MovosError(f"The given mask is {sizes[0]}, but its frame is {sizes[1]}. Draw it at that size.")
        return frame

    def track_prompts(self, tracker: Tracker, margin: float) -> Iterator[SegmentedFrame]:
        keyframes = []
        for index in sorted({each.frame for each in self.prompts}):
            prompts = [each for each in self.prompts if each.frame == index]
            for prompt in prompts:
                frame = self.frame_of(prompt)
            keyframes += encode_prompts(prompts, frame, tracker, margin)
        yield from self.track(tracker, margin, keyframes)

    def track(
        self, tracker: Tracker, margin: float, keyframes: Sequence[Keyframe], start: int = 0, stop: int | None = None
    ) -> Iterator[SegmentedFrame]:
        """Propagates each object backwards and forwards from its first keyframe, over the frames in the range.

        If that keyframe lies before `start`, the forward pass of the previous call goes on, with these keyframes.
        """
        backward_masks, forward = Spool(), {}
        for origin, group in _by_origin(keyframes).items():
            backward = Propagation(tracker, margin, group)
            for index in reversed(range(start, origin if self.tracks_backwards else start)):
                backward_masks[origin, index] = backward.step(self.frames[index])
            objects = tuple(backward.banks)
            if origin >= start or objects not in self._forward:
                self._forward[objects] = Propagation(tracker, margin, group)
            forward[origin] = self._forward[objects]
            forward[origin].use(group)

        has_ids = len({each.object_id for each in keyframes}) > 1
        for frame in self.frames.read(start, stop):
            masks: list[ObjectMask] = []
            for origin, propagation in forward.items():
                if frame.index >= origin:
                    masks += propagation.step(frame)
                elif self.tracks_backwards:
                    masks += backward_masks[origin, frame.index]
            yield merge_masks(frame, masks, has_ids)


def _by_origin(keyframes: Sequence[Keyframe]) -> dict[int, list[Keyframe]]:
    """Objects whose first keyframes are the same frame are tracked together."""
    origins: dict[int, int] = {}
    groups = defaultdict(list)
    for keyframe in keyframes:
        groups[origins.setdefault(keyframe.object_id, keyframe.frame)].append(keyframe)
    return groups


def _shows_ids(prompts: Sequence[Prompt]) -> bool:
    return any(each.keeps_id or each.object_id != 1 for each in prompts)
