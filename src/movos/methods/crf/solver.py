"""The whole CRF, and Algorithm 1: label steps on a window of frames, alternating with the refiner."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from movos.config import CrfSettings
from movos.flow.estimators import FlowEstimator
from movos.flow.fields import resize_flow
from movos.imaging import limit_side, resize
from movos.methods.crf.minimisers import graph_cut, icm
from movos.methods.crf.pairwise import Edges, Superpixels, spatial_edges, temporal_edges
from movos.methods.crf.refiners import Refine, Refiner
from movos.methods.crf.unary import UnaryTerm
from movos.types import Frame, SegmentedFrame


@dataclass(frozen=True)
class Crf:
    """It has no `embedding` where another method gives the unary term, and no `refiner` in the first two rows."""

    embedding: UnaryTerm | None
    refiner: Refiner | None
    flow: FlowEstimator
    settings: CrfSettings

    def solve(self, unaries: Iterable[SegmentedFrame], first_is_given: bool = False) -> Iterator[SegmentedFrame]:
        return solve(unaries, self.settings, self.flow, self.refiner, first_is_given)


# Beyond what any sum of edges can outweigh.
_CERTAIN = 1e6


@dataclass
class FrameGraph:
    """One frame's part of the graph. `labels` is X, by superpixel, and `refined` is Y, as (H, W) logits.

    A frame that `is_fixed` still acts on its neighbours, but no longer changes.
    """

    frame: Frame
    unary: np.ndarray
    superpixels: Superpixels
    spatial: Edges
    temporal: Edges | None
    labels: np.ndarray
    refined: np.ndarray | None = None
    refine: Refine | None = None
    is_fixed: bool = False

    @classmethod
    def build(
        cls, unary: SegmentedFrame, previous: "FrameGraph | None", flow: FlowEstimator, settings: CrfSettings
    ) -> "FrameGraph":
        frame, small = unary.without_masks(), limit_side(unary.image, settings.longest_side)

        def flow_between(first: Frame, second: Frame) -> np.ndarray:
            return resize_flow(flow.between(first, second, settings.longest_side), small.shape)

        if previous and previous.frame.image.shape != frame.image.shape:
            previous = None
        backward = flow_between(frame, previous.frame) if previous else np.zeros((*small.shape[:2], 2), np.float32)
        superpixels = Superpixels.of_frame(small, backward, settings.superpixel_side)
        spatial, temporal = spatial_edges(superpixels, settings.sigma_colour, settings.sigma_motion), None
        if previous:
            forward = flow_between(previous.frame, frame)
            temporal = temporal_edges(previous.superpixels, superpixels, forward, backward, settings.sigma_colour)
        logits = unary.logits.clip(-settings.unary_limit, settings.unary_limit)
        labels = superpixels.total(resize(logits, small.shape)) > 0
        return cls(frame, logits, superpixels, spatial, temporal, labels)

    def evidence(self, settings: CrfSettings) -> np.ndarray:
        """For each pixel, how much less label 1 costs than label 0: equation 7, and the last term of 12."""
        if self.refined is None:
            return self.unary
        # (0 - y)^2 - (1 - y)^2 = 2y - 1, which for y = sigmoid(refined) is this tanh.
        return self.unary + settings.coupling * np.tanh(self.refined / 2)

    def field(self, settings: CrfSettings) -> np.ndarray:
        """The same for each superpixel."""
        if self.is_fixed:
            return np.where(self.labels, _CERTAIN, -_CERTAIN)
        return self.superpixels.total(resize(self.evidence(settings), self.superpixels.labels.shape))

    def pixel_logits(self, settings: CrfSettings) -> np.ndarray:
        """X by pixel. The labels hold away from their border, and near it each pixel's own evidence decides."""
        if not settings.alpha:
            return self.evidence(settings)
        signs = np.where(self.labels, np.float32(1), np.float32(-1))[self.superpixels.labels]
        if settings.label_blur:
            signs = cv2.GaussianBlur(signs, (0, 0), settings.label_blur)
        return self.evidence(settings) + settings.label_weight * resize(signs, self.unary.shape)


def solve(
    unaries: Iterable[SegmentedFrame],
    settings: CrfSettings,
    flow: FlowEstimator,
    refiner: Refiner | None = None,
    first_is_given: bool = False,
) -> Iterator[SegmentedFrame]:
    """From frames whose logits are the unary term. It holds one window of frames at a time.

    With `first_is_given`, the first frame's mask is known, and is the refiner's reference. Otherwise each window takes
    one of its own frames as the reference, so that a wrong start does not last.
    """
    if not settings.alpha and refiner is None:
        yield from unaries
        return
    unaries = iter(unaries)
    window: list[FrameGraph] = []
    refine = None
    if first_is_given and (first := next(unaries, None)):
        window.append(FrameGraph.build(first, None, flow, settings))
        window[0].is_fixed = True
        refine = refiner.with_reference(first, first.mask) if refiner else None
        yield first
    while True:
        room = settings.window - sum(not graph.is_fixed for graph in window)
        for unary in islice(unaries, room):
            window.append(FrameGraph.build(unary, window[-1] if window else None, flow, settings))
            window[-1].refine = refine
        free = [graph for graph in window if not graph.is_fixed]
        if not free:
            return

        label_step(window, settings)
        if refiner and not first_is_given:
            _take_own_reference(free, refiner, settings)
        _alternate(window, settings)

        is_last = len(free) < settings.window
        finished = free if is_last else free[: settings.window - settings.overlap]
        for graph in finished:
            yield graph.frame.with_masks(graph.pixel_logits(settings) if graph.refined is None else graph.refined)
        # The last finished frame stays as the boundary of the next window.
        window = free[len(finished) - 1 :]
        window[0].is_fixed = True


def label_step(window: Sequence[FrameGraph], settings: CrfSettings) -> None:
    """Updates the `labels` of consecutive frames, as one graph."""
    starts = np.cumsum([0, *(len(graph.superpixels) for graph in window)])
    parts = []
    for index, graph in enumerate(window):
        first, second, weight = graph.spatial
        parts.append((first + starts[index], second + starts[index], settings.theta_spatial * weight))
        if index and graph.temporal:
            first, second, weight = graph.temporal
            parts.append((first + starts[index - 1], second + starts[index], settings.theta_temporal * weight))
    first, second, weight = (np.concatenate(column) for column in zip(*parts, strict=True))
    edges = Edges(first, second, settings.alpha * weight.astype(float))
    field = np.concatenate([graph.field(settings) for graph in window])

    if settings.solver == "cut":
        labels = graph_cut(field, edges)
    else:
        labels = icm(np.concatenate([graph.labels for graph in window]), field, edges, settings.sweeps)
    for graph, own in zip(window, np.split(labels, starts[1:-1]), strict=True):
        graph.labels = own


def _alternate(window: Sequence[FrameGraph], settings: CrfSettings) -> None:
    """The rest of the K rounds, after the first label step: Y from X, X from Y, and so on, ending on Y."""
    refinable = [(graph, graph.refine) for graph in window if graph.refine and not graph.is_fixed]
    for round_ in range(settings.rounds if refinable else 0):
        if round_:
            label_step(window, settings)
        for graph, refine in refinable:
            graph.refined = refine(graph.frame, graph.pixel_logits(settings) > 0)


def _take_own_reference(window: Sequence[FrameGraph], refiner: Refiner, settings: CrfSettings) -> None:
    """The first frame with an object in it becomes the reference of itself and of those after it."""
    refine = None
    for graph in window:
        if refine is None and (mask := graph.pixel_logits(settings) > 0).any():
            refine = refiner.with_reference(graph.frame, mask)
        graph.refine = refine
