"""One open video: its document, the edits of that, and the work that they lead to.

It has two timelines. One only draws prompts, so that a click never waits for the other, which tracks them.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, MutableSequence, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from filelock import FileLock, Timeout

from movos.api import Segmenter
from movos.config import PRESETS
from movos.errors import MovosError
from movos.io.sources import open_source
from movos.rendering import PALETTE, VOID
from movos.tracking.doubts import Doubts
from movos.tracking.timeline import Timeline
from movos.types import Prompt, SegmentedFrame
from movos.ui.document import PROMPTS, Document, folder_of
from movos.ui.reel import Reel
from movos.ui.results import SOLVED, STALE, UNSOLVED, Results
from movos.ui.worker import Job, Worker

_UNDO_STEPS = 50
# From the arguments of `movos segment`, to what writes its results. It refuses what that command would.
Exporter = Callable[[Sequence[str]], Callable[[Callable[[bool], Iterator[SegmentedFrame]]], None]]


@cache
def _segmenter(preset: str, device: str, engine: str) -> Segmenter:
    return Segmenter(preset, device=device, engine=engine)


class Project:
    """Any thread may call it. `revision` counts the changes of the document."""

    def __init__(self, path: Path, device: str = "auto", engine: str = "auto") -> None:
        self.path, self._runtime = path.expanduser().resolve(), (device, engine)
        self.source = open_source(self.path)
        self.reel = Reel(self.source)
        height, width = self.reel[0].image.shape[:2]
        self.size, self.folder = (width, height), folder_of(self.path)
        self._claim = FileLock(self.folder / ".lock", thread_local=False)
        try:
            self._claim.acquire(blocking=False)
        except Timeout:
            raise MovosError(f"{self.path.name} is open in another `movos ui`. Close that one first.") from None
        try:
            self.document, self.revision = Document.read(self.folder, self.size), 0
        except BaseException:
            self._claim.release()
            raise
        self._undone, self._done = list[Document](), deque[Document](maxlen=_UNDO_STEPS)
        # Edits hold this, and the worker waits for it before each frame.
        self._editing = threading.RLock()
        self._drawing = _segmenter("fast", *self._runtime).open(self.path)
        self._drawing.prompts = list(self.document.prompts)
        self._tracking: dict[Any, Timeline] = {}
        self.results, self.worker = Results(), Worker()
        if self.document.marked:
            self.propagate()

    def close(self) -> None:
        self.worker.close()
        self.results.close()
        self._claim.release()

    def state(self) -> dict[str, Any]:
        document, job, doubts = self.document, self.worker.job, list(self.results.doubts.stretches)
        objects = [
            {
                "id": object_id,
                "name": name,
                "colour": (PALETTE[object_id] * (255 / PALETTE[object_id].max())).astype(int).tolist(),
                "hidden": object_id in document.hidden,
                "automatic": document.is_automatic and object_id == 1,
                "prompts": sorted(each.frame for each in document.prompts if each.object_id == object_id),
                "stretches": self.results.stretches(object_id),
                "doubts": [(each.first, each.last) for each in doubts if each.object_id == object_id],
            }
            for object_id, name in document.names.items()
        ]
        return {
            "path": str(self.path),
            "size": self.size,
            "count": self.reel.count,
            "rate": float(self.source.rate),
            "revision": self.revision,
            "preset": document.preset,
            "part": document.part,
            "objects": objects,
            "can_undo": bool(self._done),
            "can_redo": bool(self._undone),
            "job": job
            and {
                key: getattr(job, key) for key in ("kind", "frame", "is_stopping", "is_over", "has_failed", "message")
            },
        }

    def labels(self, index: int, with_hidden: bool = False) -> np.ndarray | None:
        """What is known of a frame: its solved masks, and over those its prompts' own."""
        document = self.document
        shown = document.marked - (set() if with_hidden else document.hidden)
        prompted = {each.object_id for each in document.prompts if each.frame == index} & shown
        labels = self.results.labels(index, shown - prompted)
        if not prompted:
            return labels
        with self._editing:
            self._hold(index)
            drawn = self._drawing.marked(index).labels
        return np.where(np.isin(drawn, list(prompted)), drawn, 0 if labels is None else labels)

    def marks(self, index: int) -> list[dict[str, Any]]:
        prompts = (each for each in self.document.prompts if each.frame == index)
        return [{"id": each.object_id, "points": each.points, "exclude": each.exclude} for each in prompts]

    def prepare(self, frame: int, object_id: int) -> None:
        """For a frame that the user rests on. Before any prompt, it would download SAM for someone who only looks."""
        if self.document.prompts:
            with self._editing:
                self._hold(frame)
                self._drawing.prepare(frame, self._mask_of(object_id, frame))

    def click(self, frame: int, object_id: int, x: float, y: float, excludes: bool) -> None:
        with self._editing:
            prompt = Prompt(frame, object_id, **{"exclude" if excludes else "points": ((x, y),)})  # type: ignore[arg-type]
            if not any((each.frame, each.object_id) == (frame, object_id) for each in self.document.prompts):
                # It corrects the mask that the user sees, and so need not wait until that frame is solved.
                prompt = replace(prompt, mask=(seen := self._mask_of(object_id, frame)))
                if excludes and not seen.any():
                    raise MovosError("This object has no mask here to take something from. Click on it first.")
            self._add(prompt)

    def box(self, frame: int, object_id: int, corners: Sequence[float]) -> None:
        left, top, right, bottom = corners
        self._add(Prompt(frame, object_id, box=(left, top, right, bottom)))

    def brush(self, frame: int, object_id: int, path: Sequence[Sequence[float]], width: float, erases: bool) -> None:
        with self._editing:
            mask = self._mask_of(object_id, frame).astype(np.uint8)
            points = np.array([path[0], *path], np.float32).reshape(-1, 2).clip(-(2**15), 2**15).astype(np.int32)
            cv2.polylines(mask, [points], False, [0 if erases else 1], int(np.clip(width, 1, 1000)))
            self._add(Prompt(frame, object_id, mask.view(bool)))

    def add_object(self) -> None:
        with self._editing:
            names = self.document.names
            if (object_id := next((each for each in range(1, VOID) if each not in names), None)) is None:
                raise MovosError(f"There can be no more than {VOID - 1} objects.")
            self._change(names=names | {object_id: f"Object {object_id}"})

    def change_object(self, object_id: int, name: str | None = None, hidden: bool | None = None) -> None:
        with self._editing:
            self._check_object(object_id)
            if name is not None and name.strip():
                self._change(names=self.document.names | {object_id: name.strip()[:100]})
            if hidden is not None:
                self._change(hidden=self.document.hidden - {object_id} | ({object_id} if hidden else set()))

    def remove(self, object_id: int, frame: int | None = None) -> None:
        """An object, or only its prompt in one frame."""
        with self._editing:
            document = self.document
            prompts = tuple(
                each for each in document.prompts if each.object_id != object_id or frame not in {None, each.frame}
            )
            if frame is not None:
                self._change(prompts=prompts)
                return
            names = {each: name for each, name in document.names.items() if each != object_id}
            is_automatic = document.is_automatic and object_id != 1
            self._change(prompts=prompts, names=names, hidden=document.hidden - {object_id}, is_automatic=is_automatic)

    def find_main_object(self) -> None:
        with self._editing:
            self._change(is_automatic=True, names={1: "Main object"} | self.document.names)
            self.propagate()

    def choose(self, preset: str, first: int | None, last: int | None) -> None:
        with self._editing:
            if preset not in PRESETS:
                raise MovosError(f"Unknown preset {preset}.")
            if first is not None and last is not None and last < first:
                raise MovosError("The range would end before it begins.")
            for end in (first, last):
                self.reel[end or 0]  # Refuses a frame that is not there.
            if outside := [each.frame for each in self.document.prompts if not _lies_in(each.frame, (first, last))]:
                raise MovosError(f"Frame {outside[0]} has a prompt, so it must lie in the range. Remove that first.")
            self._change(preset=preset, part=(first, last))

    def undo(self) -> None:
        self._step(self._done, self._undone)

    def redo(self) -> None:
        self._step(self._undone, self._done)

    def propagate(self) -> None:
        document = self._solvable()

        def work(job: Job) -> None:
            deque(self._solved(document, job), maxlen=0)

        self.worker.start(Job("propagate", work))

    def command(self, options: Sequence[str]) -> list[str]:
        """The arguments of `movos segment` that give the same result."""
        start, end = self._times(self.document)
        part = [f"--{name}={time}" for name, time in (("start", start), ("end", end)) if time]
        return [
            str(self.path),
            f"--prompts={self.folder / PROMPTS}",
            f"--preset={self.document.preset}",
            *part,
            *options,
        ]

    def export(self, options: Sequence[str], exporter: Exporter, output: Path) -> None:
        with self._editing:
            document = self._solvable()
            document.write(self.folder, self.size)
            write = exporter(self.command(options))

        def work(job: Job) -> str:
            write(lambda _: self._solved(document, job))
            return f"Written to {output}"

        self.worker.start(Job("export", work))

    def _solvable(self) -> Document:
        if self.worker.running == "export":
            raise MovosError("An export is under way. Wait for it, or stop it.")
        if not self.document.marked:
            raise MovosError("Nothing is marked yet. Click on an object first.")
        return self.document

    def _check_object(self, object_id: int) -> None:
        if object_id not in self.document.names:
            raise MovosError(f"There is no object {object_id}. Add one first.")

    def _hold(self, index: int) -> None:
        """Hands the drawing timeline a frame that is decoded already, in place of the one before."""
        self._drawing.frames.release()
        self._drawing.frames.hold(self.reel[index])

    def _mask_of(self, object_id: int, index: int) -> np.ndarray:
        labels = self.labels(index, with_hidden=True)
        return np.zeros(self.reel[index].image.shape[:2], bool) if labels is None else labels == object_id

    def _add(self, prompt: Prompt) -> None:
        with self._editing:
            self._check_object(prompt.object_id)
            if not _lies_in(prompt.frame, self.document.part):
                raise MovosError("This frame lies outside the range. Widen the range to mark it.")
            try:
                self._hold(prompt.frame)
                self._drawing.extend([prompt])
                self._drawing.marked(prompt.frame)
                self._change(prompts=tuple(self._drawing.prompts), hidden=self.document.hidden - {prompt.object_id})
            finally:
                self._drawing.prompts = list(self.document.prompts)

    def _step(self, ahead: MutableSequence[Document], behind: MutableSequence[Document]) -> None:
        """Through the history. It stays as it was if the document cannot be stored."""
        with self._editing:
            if ahead:
                current = self.document
                self._take(ahead[-1])
                ahead.pop()
                behind.append(current)

    def _change(self, **changes: Any) -> None:
        if (changed := replace(current := self.document, **changes)) != current:
            self._take(changed)
            self._done.append(current)
            self._undone.clear()

    def _take(self, document: Document) -> None:
        """Stores it first, so that the page never shows what a kill would lose."""
        document.write(self.folder, self.size)
        earlier, self.document, self.revision = self.document, document, self.revision + 1
        self._drawing.prompts = list(document.prompts)
        if _task_of(earlier) == _task_of(document):
            return
        for object_id in earlier.marked - document.marked:
            self.results.mark(object_id, UNSOLVED)
        for prompt in set(earlier.prompts) ^ set(document.prompts):
            others = [each.frame for each in document.prompts if each.object_id == prompt.object_id]
            start = max((each + 1 for each in others if each < prompt.frame), default=0)
            self.results.mark(
                prompt.object_id,
                STALE,
                slice(start, min((each for each in others if each > prompt.frame), default=None)),
            )
        if (earlier.preset, earlier.part, earlier.is_automatic) != (
            document.preset,
            document.part,
            document.is_automatic,
        ):
            for object_id in document.marked:
                self.results.mark(object_id, STALE)
        if self.worker.running == "propagate":
            self.propagate() if document.marked else self.worker.stop()

    def _times(self, document: Document) -> tuple[str | None, str | None]:
        """`--start` and `--end`. They are rounded down, so that each names the frame that begins there."""
        first, last = document.part
        start = self.reel[first].time if first else None
        end = None if last is None else self.reel[last].time + self.reel[last].duration / 2
        start_text, end_text = (time and f"{math.floor(time * 10**4) / 10**4:.4f}" for time in (start, end))
        return start_text or None, end_text or None

    def _solved(self, document: Document, job: Job) -> Iterator[SegmentedFrame]:
        """The results of a document, each of which the page gets too. Only the worker calls this."""
        if (key := (document.preset, document.part)) not in self._tracking:
            self._tracking = {key: _segmenter(document.preset, *self._runtime).open(self.path, *self._times(document))}
        timeline, doubts = self._tracking[key], Doubts()
        timeline.prompts, timeline.is_automatic = list(document.prompts), document.is_automatic

        def give_way(index: int | None = None) -> None:
            with self._editing:
                if index is not None:
                    job.frame = index
                    job.check()

        # Stopped inside, the method that finds the main object would have to begin again. So it goes first, by itself.
        timeline.frames.before_reading = lambda _: give_way()
        for result in timeline.automatic() if document.is_automatic and document.prompts else ():
            with self._editing:
                give_way(result.index)
                if all(self.results.state(each, result.index) == UNSOLVED for each in document.marked):
                    self.results.store(result, [1], STALE)
        if document.prompts:
            timeline.frames.before_reading = give_way
        for result in timeline.propagate():
            with self._editing:
                give_way(result.index)
                if _task_of(document) == _task_of(self.document):
                    self.results.store(result, document.marked, SOLVED)
                    self.results.doubts = doubts
                    doubts.note(result)
            yield result


def _task_of(document: Document) -> tuple[Any, ...]:
    """All that its masks depend on."""
    return document.prompts, document.is_automatic, document.preset, document.part


def _lies_in(index: int, part: tuple[int | None, int | None]) -> bool:
    return (part[0] or 0) <= index and (part[1] is None or index <= part[1])
