"""The public way to segment a video."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from movos.errors import MovosError
from movos.flow.estimators import estimator_from
from movos.inference.predictor import Predictor, Shot
from movos.inference.weights import load_weights
from movos.media.rendering import STYLES, render, sigmoid
from movos.media.sources import Frame, Source, open_source
from movos.models.motion_as_option import MotionAsOption
from movos.models.placement import choose_device

PRESETS = ("fast",)


@dataclass(frozen=True)
class SegmentedFrame(Frame):
    """A frame with its result. All arrays have the size at which the frame is shown."""

    index: int
    logits: np.ndarray

    @cached_property
    def mask(self) -> np.ndarray:
        """(H, W) bool."""
        return self.logits > 0

    @cached_property
    def probability(self) -> np.ndarray:
        """(H, W) float32 in [0, 1]."""
        return sigmoid(self.logits)

    def render(self, style: str = "overlay") -> np.ndarray:
        """The picture that `movos segment --as STYLE` writes."""
        if style not in STYLES:
            raise MovosError(f"Unknown style {style!r}. Choose from {', '.join(STYLES)}.")
        return render(style, self.image, self.logits)


class Segmenter:
    """Loads a network once, for any number of videos.

    Args:
        weights: your own weights or an authors' checkpoint, instead of the preset's.
        device: such as `cpu` or `cuda:1`. By default, a GPU if there is one.
        protocol: one of the six test protocols.
        flow: the name of a flow estimator, instead of the one that the weights were trained with.
        precision: `float32` or `bfloat16`. By default, bfloat16 where that is fast.
    """

    def __init__(
        self,
        preset: str = "fast",
        weights: str | Path | None = None,
        device: str = "auto",
        protocol: str = "selection",
        flow: str | None = None,
        precision: str = "auto",
    ) -> None:
        if preset not in PRESETS:
            raise MovosError(f"Unknown preset {preset!r}. Choose from {', '.join(PRESETS)}, or give weights=FILE.")
        loaded = load_weights(weights or preset)
        if not isinstance(loaded.network, MotionAsOption):
            raise MovosError(f"{weights} holds a network of kind {loaded.network.kind}, which finds no object alone.")
        self.flow = loaded.flow if flow in {None, loaded.flow.name} else estimator_from({"name": flow})
        self.predictor = Predictor(loaded.network, loaded.recipe, choose_device(device), protocol, precision=precision)

    def segment(self, source: str | os.PathLike[str] | Iterable[Any] | Source) -> Iterator[SegmentedFrame]:
        """One result for each frame of a video file, a folder, a picture, or an iterable of (H, W, 3) uint8 RGB.

        A frame's result comes as soon as the next frame has been read, and nothing else is kept.
        """
        return self._segment(source if isinstance(source, Source) else open_source(source))

    def _segment(self, source: Source) -> Iterator[SegmentedFrame]:
        waiting: deque[Frame] = deque()

        def shots() -> Iterator[Shot]:
            for frame, partner in _with_partners(source.frames):
                waiting.append(frame)
                # A lone picture, or one of a folder of unlike pictures, has no motion.
                if partner and partner.image.shape == frame.image.shape and self.predictor.needs_flow:
                    yield frame.image, self.flow.picture(frame.image, partner.image)
                else:
                    yield frame.image, None

        for index, (_, logits) in enumerate(self.predictor.stream(shots())):
            yield SegmentedFrame(**vars(waiting.popleft()), index=index, logits=logits)


def _with_partners(frames: Iterator[Frame]) -> Iterator[tuple[Frame, Frame | None]]:
    """Each frame with the one that its flow points to: the next, or the previous for the last."""
    previous, current = None, next(frames, None)
    while current is not None:
        following = next(frames, None)
        # The caller may draw on the frame that it is handed, and the last frame still needs this one.
        untouched = replace(current, image=current.image.copy())
        yield current, following or previous
        previous, current = untouched, following
