"""The public way to segment a video."""

import operator
import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from movos.errors import BrokenInputError, MovosError
from movos.flow.estimators import estimator_from
from movos.inference.crf_predictor import CRF_ROWS
from movos.inference.methods import Finder, Follower, crf_follower, tracking_follower
from movos.inference.model import finds_objects, open_model, weights_path
from movos.inference.predictor import Predictor
from movos.inference.recipe import check_protocol
from movos.inference.shots import shots_of
from movos.media.frames import Source
from movos.media.given_mask import GivenMask, read_given_mask
from movos.media.marked_frame import marked_frame
from movos.media.pictures import encode_picture
from movos.media.segmentation import Segmentation
from movos.media.segmented_frame import SegmentedFrame
from movos.media.sources import open_source
from movos.runtime.runtime import Runtime
from movos.tracking.settings import BEST, FROM_MASK

PRESETS = {"fast": None, "best": BEST}


class Segmenter:
    """Loads its networks once, for any number of videos.

    Args:
        preset: `fast` decides each frame alone. `best` follows the object that most frames agree on.
        weights: your own weights or an authors' checkpoint, instead of the shipped ones.
        device: such as `cpu` or `cuda:1`. By default, a GPU if there is one.
        protocol: one of the six test protocols.
        flow: the name of a flow estimator, instead of the one that the weights were trained with.
        precision: `float32`, `bfloat16` or `int8`. By default, the fastest that the hardware has.
        crf: `unary`, `pairwise` or `higher_order`. It refines the preset's masks, or follows a given mask.
        engine: `torch` runs the networks in plain PyTorch, and compiles nothing.
    """

    def __init__(
        self,
        preset: str = "fast",
        weights: str | Path | None = None,
        device: str = "auto",
        protocol: str = "selection",
        flow: str | None = None,
        precision: str = "auto",
        crf: str | None = None,
        engine: str = "auto",
    ) -> None:
        if preset not in PRESETS:
            raise MovosError(f"Unknown preset {preset!r}. Choose from {', '.join(PRESETS)}, or give weights=FILE.")
        if crf is not None and crf not in CRF_ROWS:
            raise MovosError(f"Unknown CRF {crf!r}. Choose from {', '.join(CRF_ROWS)}.")
        self._model = open_model(weights or "fast")
        self._flow = None if flow in {None, self._model.flow.name} else estimator_from({"name": flow})
        self._model = replace(self._model, flow=self._flow or self._model.flow)
        self._tracker, self._protocol = PRESETS[preset], check_protocol(protocol)
        self._runtime, self._crf = Runtime(str(device), precision, engine), CRF_ROWS[crf] if crf else None
        self._options = preset, weights and weights_path(weights), device, protocol, flow, precision, crf, engine

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process loads the networks for itself."""
        return type(self), self._options

    def segment(
        self,
        source: str | os.PathLike[str] | Iterable[Any] | Source,
        mask: str | os.PathLike[str] | ArrayLike | GivenMask | None = None,
        mask_frame: int | None = None,
    ) -> Iterator[SegmentedFrame]:
        """One result for each frame of a video file, a folder, a picture, or an iterable of (H, W, 3) uint8 RGB.

        With `mask`, a file or an (H, W) array, it follows the objects that are marked there. `mask_frame` is the
        index of the marked frame. By default that is the frame which the file is named after, or else the first.
        """
        source = source if isinstance(source, Source) else open_source(source)
        reader = _Reader(source)
        if mask is not None:
            if mask_frame is None:
                mask_frame = marked_frame(Path(mask), source) if isinstance(mask, str | os.PathLike) else 0
            index = operator.index(mask_frame)
            if index < 0 or (source.files and index >= len(source.files)):
                raise MovosError(f"There is no frame {index} for the mask. Frames count from 0.")
            given = mask if isinstance(mask, GivenMask) else read_given_mask(mask)
            return reader.join(map(given.labelled, self._follower(reader.images(), given.ids, index)))
        if mask_frame is not None:
            raise MovosError("A mask's frame was named, but no mask. Give the mask too.")
        finder, workers = self._finder, 1 if source.is_live else self._runtime.workers
        flow = self._model.flow.on(self._runtime.device) if finder.predictor.needs_flow else None
        shots = shots_of(reader.images(), flow, workers)
        return reader.join(finder.stream(shots, read_ahead=not source.is_live))

    @cached_property
    def _finder(self) -> Finder:
        if not finds_objects(self._model.kind):
            raise MovosError(f"These are {self._model.kind} weights, which follow a first mask. Give one.")
        return Finder(Predictor(self._model, self._runtime, self._protocol), self._tracker, self._crf)

    @cached_property
    def _follower(self) -> Follower:
        has_crf_weights = not finds_objects(self._model.kind)
        if not (self._crf or has_crf_weights):
            return tracking_follower(FROM_MASK, self._runtime)
        crf = self._crf or CRF_ROWS["higher_order"]
        model = self._model if has_crf_weights else open_model(crf.embedding)
        return crf_follower(replace(model, flow=self._flow or model.flow), crf, self._runtime)


class _Reader:
    """Hands a source's pictures to a method, and gives its results their names and times back."""

    def __init__(self, source: Source) -> None:
        self.source, self.count = source, 0
        self.waiting: deque[tuple[str, Fraction, Fraction, np.ndarray | None]] = deque()
        self.failure: MovosError | None = None

    def images(self) -> Iterator[np.ndarray]:
        try:
            for frame in self.source.frames:
                # Compressed, since all the frames before a given mask wait here.
                alpha = None if frame.alpha is None else encode_picture(frame.alpha, ".png")
                self.waiting.append((frame.name, frame.time, frame.duration, alpha))
                self.count += 1
                yield frame.image
        except MovosError as error:
            # The frames before a break still get their masks.
            self.failure = error

    def join(self, results: Iterator[Segmentation]) -> Iterator[SegmentedFrame]:
        try:
            for index, result in enumerate(results):
                name, time, duration, alpha = self.waiting.popleft()
                own = {each.name: getattr(result, each.name) for each in fields(result)}
                # A copy, as the caller may draw on the frame that it is handed while later frames still need it.
                own["image"] = result.image.copy()
                own["alpha"] = None if alpha is None else cv2.imdecode(alpha, cv2.IMREAD_GRAYSCALE)
                yield SegmentedFrame(**own, index=index, name=name, time=time, duration=duration)
        except MovosError:
            if self.failure is None:
                raise
        if self.failure and self.count:
            raise BrokenInputError(f"The input broke at frame {self.count}. {self.failure}") from self.failure
        if self.failure:
            raise self.failure
