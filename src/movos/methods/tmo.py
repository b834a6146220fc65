"""Unsupervised VOS with a motion-as-option network, frame by frame: flow, output selection and the zoomed pass."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import cv2
import numpy as np

from movos import imaging
from movos.config import InferenceConfig, TtaConfig
from movos.flow.estimators import FlowEstimator
from movos.imaging import expected_iou
from movos.models.protocols import ImageOnly, InferenceProtocol
from movos.models.weights import Model
from movos.parallel import in_batches, ordered_map
from movos.runtime.program import Runner
from movos.runtime.runtime import Runtime
from movos.types import Frame, SegmentedFrame


def with_flow(frames: Iterator[Frame], estimator: FlowEstimator, workers: int) -> Iterator[Frame]:
    """Flow points to the next frame, and from the last to the one before it."""

    def pairs() -> Iterator[tuple[Frame, Frame | None]]:
        previous, current = None, next(frames, None)
        while current is not None:
            following = next(frames, None)
            yield current, following or previous
            previous, current = current, following

    def add_flow(pair: tuple[Frame, Frame | None]) -> Frame:
        frame, partner = pair
        # A lone image, or one in a folder of unlike images, has no motion.
        if partner is None or partner.image.shape != frame.image.shape:
            return frame
        return replace(frame, flow=estimator.draw(estimator.between(frame, partner)))

    return ordered_map(add_flow, pairs(), workers)


class Choice(NamedTuple):
    flow_confidence: Any
    image_confidence: Any
    took_flow: Any


def confidence(foreground: Any, rule: str, h: float | None = None) -> Any:
    """One score for each of the (B, 1, H, W) foreground probabilities of equation 3."""
    pixels = (1, 2, 3)
    if rule == "object":
        return expected_iou(foreground)
    if h is None:
        h = 0.05 if rule == "paper" else 0.1
    margin = (abs(foreground - 0.5) - (0.5 - h)).clip(min=0)  # Equation 4.
    # Equation 5 is a plain sum, but the official code takes the root of the summed squares.
    return margin.sum(pixels) if rule == "paper" else (margin * margin).sum(pixels) ** 0.5


def select_output(from_flow: Any, from_image: Any, config: InferenceConfig) -> Choice:
    """Output selection (section III-D) between probabilities, as arrays or as tensors. A tie goes to flow."""
    flow_confidence = confidence(from_flow, config.confidence, config.h)
    image_confidence = confidence(from_image, config.confidence, config.h)
    bonus = config.flow_bonus * (flow_confidence > 0)
    return Choice(flow_confidence, image_confidence, flow_confidence + bonus >= image_confidence)


def input_shape(frame: tuple[int, ...], size: int, config: InferenceConfig) -> tuple[int, int]:
    return imaging.fitted_shape(frame, size) if config.keep_aspect else (size, size)


class _Input(NamedTuple):
    """One augmented copy of a frame. `position` is the frame's place in its batch."""

    position: int
    is_flipped: bool
    image: np.ndarray
    motion: np.ndarray


class TmoPredictor:
    def __init__(self, model: Model, runtime: Runtime, protocol: InferenceProtocol, tta: TtaConfig) -> None:
        self.model, self.runtime, self.protocol, self.tta = model, runtime, protocol, tta
        self.config = model.inference
        self._runners: dict[tuple[bool, int], Runner] = {}
        self._loading = threading.Lock()

    def stream(self, frames: Iterable[Frame], read_ahead: bool = True) -> Iterator[SegmentedFrame]:
        """One video's frames. Without `read_ahead`, which is faster, each comes out as soon as it has come in."""
        workers, batch_size = (self.runtime.workers, self.runtime.batch_size) if read_ahead else (1, 1)
        batches = ordered_map(partial(self._predict, workers), in_batches(frames, batch_size), workers)
        return chain.from_iterable(batches)

    def __call__(self, frame: Frame) -> SegmentedFrame:
        return self._predict(1, [frame])[0]

    def _predict(self, workers: int, frames: Sequence[Frame]) -> list[SegmentedFrame]:
        """A pass on the whole frame, then one on a crop around the object, which small and thin ones need."""
        results = self._run_network(frames, self.tta.sizes or [self.config.size], workers)
        zooms = [(result, region) for result in results if (region := zoom_region(result.logits, self.config))]
        crops = self._run_network([_cropped(*zoom) for zoom in zooms], [self.config.zoom_size], workers)
        for (result, region), crop in zip(zooms, crops, strict=True):
            result.logits[region] += self.config.zoom_weight * (crop.logits - result.logits[region])
        return results

    def _run_network(self, frames: Sequence[Frame], sizes: Sequence[int], workers: int) -> list[SegmentedFrame]:
        logits: list[list[np.ndarray]] = [[] for _ in frames]
        choices: dict[int, dict[str, Any]] = {}
        for (has_flow, _), batch in self._batches(frames, sizes).items():
            images, motions = np.stack([each.image for each in batch]), np.stack([each.motion for each in batch])
            outputs = self._runner(has_flow, workers)(images, motions)
            for each, *candidates in zip(batch, *outputs, strict=True):
                selected, choice = self._select(candidates)
                selected = selected[..., ::-1] if each.is_flipped else selected
                logits[each.position].append(imaging.to_frame(selected, frames[each.position].image.shape))
                choices.setdefault(each.position, choice)
        return [
            frame.with_masks(imaging.mean_of_probabilities(logits[position]), **choices[position])
            for position, frame in enumerate(frames)
        ]

    def _batches(self, frames: Sequence[Frame], sizes: Sequence[int]) -> dict[Any, list[_Input]]:
        """Inputs of one shape go through the network together, those with flow apart from those without."""
        batches = defaultdict[Any, list[_Input]](list)
        for position, frame in enumerate(frames):
            for size in sizes:
                shape = input_shape(frame.image.shape, size, self.config)
                image = self._resized(frame.image, shape)
                motion = image if frame.flow is None else self._resized(frame.flow, shape)
                batch = batches[frame.flow is not None, shape]
                batch.append(_Input(position, False, image, motion))
                if self.tta.flip:
                    batch.append(_Input(position, True, image[:, ::-1], motion[:, ::-1]))
        return batches

    def _resized(self, image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        if self.config.keep_aspect:
            return imaging.resize(image, shape)
        # As the official code does it: bicubic, with no antialiasing and no clipping.
        return cv2.resize(image.astype(np.float32), shape, interpolation=cv2.INTER_CUBIC)

    def _select(self, candidates: Sequence[np.ndarray]) -> tuple[np.ndarray, dict[str, Any]]:
        """The logits, and the fields of `SegmentedFrame` that tell how they were chosen."""
        if len(candidates) == 1:
            return candidates[0], {}
        from_flow, from_image = candidates
        choice = select_output(imaging.sigmoid(from_flow[None]), imaging.sigmoid(from_image[None]), self.config)
        confidences = {"flow": choice.flow_confidence.item(), "image": choice.image_confidence.item()}
        logits, selected = (from_flow, "flow") if choice.took_flow.item() else (from_image, "image")
        return logits, {"confidence": confidences, "selected": selected}

    def _runner(self, has_flow: bool, workers: int) -> Runner:
        protocol = ImageOnly() if self.protocol.needs_flow and not has_flow else self.protocol
        with self._loading:
            if (has_flow, workers) not in self._runners:
                self._runners[has_flow, workers] = self.runtime.load(self.model.program(protocol), workers)
            return self._runners[has_flow, workers]


def zoom_region(logits: np.ndarray, config: InferenceConfig) -> imaging.Region | None:
    """The crop for the second pass, or None if that would see no more than the first."""
    frame = np.array(logits.shape)
    if config.zoom_size and (box := imaging.bounding_box(logits > 0)) is not None:
        object_extent = box[2:] - box[:2]
        squarer = np.maximum(object_extent, 0.6 * object_extent.max())
        extent = np.maximum(config.zoom_margin * squarer, frame.min() / 5 + 1)
        if np.minimum(extent, frame).prod() <= 0.8 * frame.prod():
            return imaging.region_around((box[:2] + box[2:]) / 2, extent, logits.shape)
    return imaging.whole(logits.shape) if config.zoom_size > config.size else None


def _cropped(frame: Frame, region: imaging.Region) -> Frame:
    flow = frame.flow
    if flow is not None and flow.shape != frame.image.shape:
        flow = cv2.resize(flow, frame.image.shape[1::-1])
    return Frame(frame.image[region], flow=None if flow is None else flow[region])
