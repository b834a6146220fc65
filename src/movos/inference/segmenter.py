"""The public way to segment a video."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from movos.crf.refiner import Refiner
from movos.crf.solve import solve
from movos.errors import MovosError
from movos.flow.estimators import FlowEstimator, estimator_from
from movos.inference.crf_predictor import CRF_ROWS, MaskFollower
from movos.inference.predictor import Predictor, Shot
from movos.inference.weights import load_weights
from movos.media.masks import read_first_mask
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
        crf: `unary`, `pairwise` or `higher_order`. By default the last when a first mask is given, and else none.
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
    ) -> None:
        if preset not in PRESETS:
            raise MovosError(f"Unknown preset {preset!r}. Choose from {', '.join(PRESETS)}, or give weights=FILE.")
        if crf is not None and crf not in CRF_ROWS:
            raise MovosError(f"Unknown CRF {crf!r}. Choose from {', '.join(CRF_ROWS)}.")
        self._weights, self._is_preset = load_weights(weights or preset), not weights
        trained_with = self._weights.flow
        self._flow = trained_with if flow in {None, trained_with.name} else estimator_from({"name": flow})
        self._device, self._precision = choose_device(device), precision
        self._refines, self._crf = crf is not None, CRF_ROWS[crf or "higher_order"]
        self._predictor = None
        if isinstance(network := self._weights.network, MotionAsOption):
            self._predictor = Predictor(network, self._weights.recipe, self._device, protocol, precision=precision)

    def segment(
        self,
        source: str | os.PathLike[str] | Iterable[Any] | Source,
        mask: str | os.PathLike[str] | np.ndarray | None = None,
    ) -> Iterator[SegmentedFrame]:
        """One result for each frame of a video file, a folder, a picture, or an iterable of (H, W, 3) uint8 RGB.

        A frame's result comes as soon as the next frame has been read. With a CRF, it comes a window at a time.
        Given the first frame's `mask`, as a file or an (H, W) array, the CRF follows that object.
        """
        waiting: deque[Frame] = deque()

        def noted(frame: Frame) -> np.ndarray:
            waiting.append(frame)
            # The caller may draw on the frame that it is handed, while later frames still need this one.
            return frame.image.copy()

        images = map(noted, (source if isinstance(source, Source) else open_source(source)).frames)
        results = self._find(images) if mask is None else self._follower.stream(images, read_first_mask(mask))
        return (SegmentedFrame(**vars(waiting.popleft()), index=index, logits=x) for index, x in enumerate(results))

    def _find(self, images: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        if self._predictor is None:
            raise MovosError(f"These are {self._weights.network.kind} weights, which follow a first mask. Give one.")
        flow = self._flow if self._predictor.needs_flow else None
        scored = self._predictor.stream(_with_flow(images, flow))
        if self._refines:
            return solve(scored, self._crf.settings, self._flow, self._refiner)
        return (logits for _, logits in scored)

    @cached_property
    def _refiner(self) -> Refiner | None:
        return self._crf.load_refiner(self._device, self._precision)

    @cached_property
    def _follower(self) -> MaskFollower:
        embedding = load_weights(self._crf.embedding) if self._is_preset else self._weights
        return MaskFollower(embedding, self._crf.settings, self._refiner, self._device, self._precision)


def _with_flow(images: Iterator[np.ndarray], flow: FlowEstimator | None) -> Iterator[Shot]:
    """Flow points to the next frame, and from the last to the one before it."""
    previous, current = None, next(images, None)
    while current is not None:
        following = next(images, None)
        partner = previous if following is None else following
        # A lone picture, or one of a folder of unlike pictures, has no motion.
        if flow and partner is not None and partner.shape == current.shape:
            yield current, flow.picture(current, partner)
        else:
            yield current, None
        previous, current = current, following
