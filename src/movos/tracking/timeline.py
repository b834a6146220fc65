"""One video's state: its frames, its prompts, and what has been solved from them."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from movos.compositing import Matte
from movos.errors import BrokenInputError, MovosError
from movos.io.frame_store import FrameStore
from movos.io.given_mask import MaskLike, read_given_mask
from movos.io.prompts_file import PromptsFile
from movos.rendering import VOID
from movos.tracking.automatic import AutomaticTrack
from movos.tracking.drawing import Drawer, Encoded
from movos.tracking.passes import MAIN_OBJECT, Solver, Tracking, pixels_of
from movos.tracking.propagation import merge_masks
from movos.types import Frame, ObjectMask, Prompt, SegmentedFrame


class Method(Protocol):
    """What a timeline needs of a pipeline. Each network is loaded when it is first asked for."""

    @property
    def drawer(self) -> Drawer: ...

    @property
    def for_prompts(self) -> Tracking: ...

    def find_main_object(self, store: FrameStore) -> Iterator[SegmentedFrame]: ...

    def refined(
        self, results: Iterator[SegmentedFrame], prompts: Sequence[Prompt], first: int
    ) -> Iterator[SegmentedFrame]:
        """What the method makes of the tracked prompts. `first` is the first frame's index."""
        ...


class Timeline:
    """A video that is being segmented. `Segmenter.open` makes one. It serves one thread at a time.

    Example:
        >>> timeline = Segmenter().open("clip.mp4")
        >>> timeline.add(frame=0, object=1, points=[(410, 220)])
        >>> masks = [frame.mask for frame in timeline.propagate()]
        >>> timeline.add(frame=40, object=1, exclude=[(300, 200)])
        >>> masks = [frame.mask for frame in timeline.propagate()]

    Attributes:
        frames: the video's frames, by index.
        prompts: one for each object and frame that has any.
        is_automatic: the objects that the preset finds are there, and their prompts correct them. It is set by
            `propagate` with no prompt, and lasts until object 1 is removed.
        tracks_backwards: whether an object is also looked for before its first prompt.
    """

    def __init__(
        self, frames: FrameStore, method: Method, matting: Callable[[SegmentedFrame], Matte] | None = None
    ) -> None:
        self.frames, self.prompts, self._method, self._matting = frames, list[Prompt](), method, matting
        self.is_automatic, self.tracks_backwards = False, True
        self._automatic = AutomaticTrack(frames, method.find_main_object)
        self._solver: Solver | None = None
        self._masks = _PromptMasks(frames, method)
        self._paints: list[np.ndarray] = []

    def add(
        self,
        frame: int | None = None,
        object: int | None = None,
        *,
        points: ArrayLike = (),
        exclude: ArrayLike = (),
        box: ArrayLike | None = None,
        mask: MaskLike | None = None,
    ) -> SegmentedFrame:
        """Marks an object in one frame. A box or a mask starts it afresh there, and clicks correct what is there.

        If the object comes from another frame, it is first tracked to this one.

        Args:
            frame: the frame's index. By default the first.
            object: an id from 1 to 254. By default 1, or the mask's own ids.
            points, exclude: (x, y) pixels on the object, and off it.
            box: (left, top, right, bottom) around the object.
            mask: a file, or an (H, W) array of ids, bools or probabilities.

        Returns:
            That frame, with the objects that are marked in it.
        """
        index = self.frames.first if frame is None else operator.index(frame)
        object_id = None if object is None else _checked_id(operator.index(object))
        boxes = _coordinates(() if box is None else [box], 4, "A box is (left, top, right, bottom)")
        on, off = (_coordinates(each, 2, "Clicks are a list of (x, y)") for each in (points, exclude))
        drawn = Prompt(index, object_id or 1, None, False, on, off, boxes[0] if boxes else None)
        if mask is None and not drawn.is_drawn:
            raise MovosError("Nothing marks the object. Give points, a box or a mask.")
        added = [drawn]
        if mask is not None:
            given = read_given_mask(mask, self._paints).prompts(index, object_id)
            if drawn.box or (drawn.is_drawn and len(given) > 1):
                raise MovosError("Clicks can correct the mask of one object, and a box takes no mask. Add each apart.")
            added = [replace(each, points=on, exclude=off) for each in given]
        self.extend(added)
        return self.marked(index)

    def prepare(self, frame: int, mask: np.ndarray | None = None) -> None:
        """Does the slow part of a first click ahead of it. `mask` is the (H, W) bool mask that it will correct."""
        self._method.drawer.prepare(self.frames[frame], mask, self._masks.features_of(frame))

    def marked(self, frame: int) -> SegmentedFrame:
        """A frame with the objects that are marked in it. Nothing is tracked for that."""
        masks = [self._masks.of(each) for each in self.prompts if each.frame == frame]
        result = merge_masks(self.frames[frame], masks, self._shows_ids)
        return replace(result, image=result.image.copy(), matting=self._matting)

    def extend(self, prompts: Sequence[Prompt]) -> None:
        """As `add` for each prompt in turn. If one does not fit the video, none is taken."""
        for prompt in sorted(prompts, key=lambda each: each.frame):
            _check(prompt, frame := self.frames[prompt.frame])
            self.frames.hold(frame)
        earlier = self.prompts, self.is_automatic
        try:
            for prompt in prompts:
                # It takes the place of the one that it replaces, as each object's first prompt counts apart.
                by_place = {(each.frame, each.object_id): each for each in (*self.prompts, self._completed(prompt))}
                self.prompts = list(by_place.values())
        except BaseException:
            self.prompts, self.is_automatic = earlier
            raise

    def remove(self, object: int, frame: int | None = None) -> None:
        """Forgets an object with all its prompts, or only its prompt in one frame."""
        kept = [each for each in self.prompts if each.object_id != object or frame not in {None, each.frame}]
        if object == MAIN_OBJECT and frame is None and self.is_automatic:
            self.is_automatic = False
        elif len(kept) == len(self.prompts):
            raise MovosError(f"There is no object {object} to remove{'' if frame is None else f' in frame {frame}'}.")
        self.prompts = kept

    def mask_of(self, object: int, frame: int) -> np.ndarray:
        """One object's (H, W) bool mask, with what others may hide of it. It solves no more than that needs."""
        image = self.frames[frame]
        return pixels_of(self._current_solver().mask_at(object, frame), image)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the prompts as a file for `load` and `movos segment --prompts`, which then give the same masks."""
        PromptsFile(self.prompts, self._size, self.is_automatic).write(Path(path).expanduser())

    def load(self, path: str | os.PathLike[str]) -> None:
        """Adds the prompts of a file."""
        stored = PromptsFile.read(Path(path).expanduser())
        if stored.size not in {None, size := self._size}:
            sizes = ["x".join(map(str, each or ())) for each in (stored.size, size)]
            raise MovosError(f"{path} is for frames of {sizes[0]}, but these are {sizes[1]}. Is it the right video?")
        was_automatic, self.is_automatic = self.is_automatic, self.is_automatic or stored.automatic
        try:
            self.extend(stored.prompts)
        except MovosError as error:
            self.is_automatic = was_automatic
            raise MovosError(f"{path}: {error}") from error

    def automatic(self) -> Iterator[SegmentedFrame]:
        """Every frame's result with no prompt. It is kept, so a later call or `propagate` goes on from there."""
        return self._finished(self._automatic.stream())

    def propagate(self, keep: bool = True) -> Iterator[SegmentedFrame]:
        """Every frame in order, with the masks of the prompted objects, or with no prompt those of the main object.

        Args:
            keep: keeps the masks on disk, so that the next call solves only what the prompts since then affect.
        """
        if not self.prompts:
            self.is_automatic = True
            return self.automatic() if keep else self._finished(self._method.find_main_object(self.frames))
        solver = self._current_solver()
        if not keep:
            self._solver = None
        results = self._method.refined(solver.stream(keep), self.prompts, self.frames.first)
        return self._finished(results, self.prompts[0].object_id if self._shows_ids else None)

    @property
    def _shows_ids(self) -> bool:
        if self.is_automatic and self._automatic.has_ids:
            return True
        return any(each.keeps_id or each.object_id != MAIN_OBJECT for each in self.prompts)

    @property
    def _size(self) -> tuple[int, int]:
        height, width = self.frames[self.frames.first].image.shape[:2]
        return width, height

    def _completed(self, prompt: Prompt) -> Prompt:
        """Gives clicks all that they build on, so that no later change of other prompts can alter their mask."""
        if prompt.box or prompt.mask is not None:
            return prompt
        if earlier := next((each for each in self.prompts if _is_same_place(each, prompt)), None):
            # The later of two clicks on one pixel holds.
            clicked = {tuple(map(int, each)) for each in (*prompt.points, *prompt.exclude)}
            points, exclude = (
                tuple(each for each in clicks if tuple(map(int, each)) not in clicked)
                for clicks in (earlier.points, earlier.exclude)
            )
            shown = pixels_of(self._masks.of(earlier), self.frames[prompt.frame])
            return replace(
                earlier, mask=shown, points=points + prompt.points, exclude=exclude + prompt.exclude, box=None
            )
        is_prompted = any(each.object_id == prompt.object_id for each in self.prompts)
        if not (is_prompted or prompt.points) and prompt.object_id == MAIN_OBJECT:
            self.is_automatic = True
        if is_prompted or (self.is_automatic and prompt.object_id in self._automatic.by_object()):
            return replace(prompt, mask=self.mask_of(prompt.object_id, prompt.frame))
        if not prompt.points:
            raise MovosError(f"There is no object {prompt.object_id} to exclude anything from. Mark it first.")
        return prompt

    def _current_solver(self) -> Solver:
        automatic = self._automatic.by_object() if self.is_automatic else {}
        tracking, masks = self._method.for_prompts, self._masks.of
        self._solver = Solver(
            self.frames, tracking, self.prompts, masks, automatic, self.tracks_backwards, self._solver
        )
        return self._solver

    def _finished(self, results: Iterator[SegmentedFrame], lone_id: int | None = None) -> Iterator[SegmentedFrame]:
        try:
            for result in results:
                if lone_id and result.object_ids is None:
                    result = replace(result, object_ids=np.full(result.logits.shape, lone_id, np.uint8))
                # A copy, as the caller may draw on the image while later frames still need it.
                yield replace(result, image=result.image.copy(), flow_fields={}, matting=self._matting)
        except MovosError:
            if self.frames.failure is None:
                raise
        # The frames before a break in the input have had their masks by now.
        if failure := self.frames.failure:
            if self.frames.end > self.frames.first:
                raise BrokenInputError(f"The input broke at frame {self.frames.end}. {failure}") from failure
            raise failure


class _PromptMasks:
    """Each prompt's own mask. The features of the frame that was drawn last are kept for a further click."""

    def __init__(self, frames: FrameStore, method: Method) -> None:
        self._frames, self._method = frames, method
        self._drawn: WeakKeyDictionary[Prompt, ObjectMask] = WeakKeyDictionary()
        self._encoded: dict[int, Encoded] = {}

    def of(self, prompt: Prompt) -> ObjectMask:
        if prompt.mask is not None and not prompt.is_drawn:
            return ObjectMask.given(prompt.object_id, prompt.mask)
        if prompt not in self._drawn:
            frame = self._frames[prompt.frame]
            self._drawn[prompt] = self._method.drawer.draw(prompt, frame, self.features_of(prompt.frame))
        return self._drawn[prompt]

    def features_of(self, frame: int) -> Encoded:
        self._encoded = {frame: self._encoded.get(frame, {})}
        return self._encoded[frame]


def _is_same_place(first: Prompt, second: Prompt) -> bool:
    return (first.frame, first.object_id) == (second.frame, second.object_id)


def _checked_id(object_id: int) -> int:
    if not 0 < object_id < VOID:
        raise MovosError(f"There can be no object {object_id}. Use ids from 1 to {VOID - 1}.")
    return object_id


def _coordinates(given: object, count: int, form: str) -> tuple[tuple[float, ...], ...]:
    try:
        rows = np.array(given, float)
    except (TypeError, ValueError):
        rows = np.zeros(1)
    if len(np.atleast_1d(rows)) and rows.shape[1:] != (count,):
        raise MovosError(f"{form}, and not {given!r}.")
    return tuple(map(tuple, rows.tolist()))


def _check(prompt: Prompt, frame: Frame) -> None:
    """Refuses a prompt that does not fit its frame."""
    _checked_id(prompt.object_id)
    height, width = frame.image.shape[:2]
    if prompt.mask is not None and prompt.mask.shape != (height, width):
        size = f"{prompt.mask.shape[1]}x{prompt.mask.shape[0]}"
        raise MovosError(f"The given mask is {size}, but its frame is {width}x{height}. Draw it at that size.")

    def refuse(kind: str, numbers: Sequence[float], fault: str) -> None:
        shown = ",".join(f"{each:g}" for each in numbers)
        raise MovosError(f"The {kind} {shown} of object {prompt.object_id} in frame {prompt.frame} {fault}.")

    outside = f"lies outside the frame, which is {width}x{height} as it is shown"
    for x, y in (*prompt.points, *prompt.exclude):
        if not (0 <= x < width and 0 <= y < height):
            refuse("point", (x, y), outside)
    for x, y in prompt.points:
        if (int(x), int(y)) in [tuple(map(int, each)) for each in prompt.exclude]:
            refuse("point", (x, y), "is excluded too")
    if prompt.box:
        left, top, right, bottom = prompt.box
        if not (left < right and top < bottom):
            refuse("box", prompt.box, "is empty. Give LEFT,TOP,RIGHT,BOTTOM, and not a width and a height")
        if left < 0 or top < 0 or right > width or bottom > height:
            refuse("box", prompt.box, outside)
