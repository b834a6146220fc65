"""The graph over a run of frames, and the label step on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from movos.crf.graph import Edges, Regions, spatial_edges, temporal_edges
from movos.crf.refiner import Refine
from movos.crf.settings import CrfSettings
from movos.crf.solvers import graph_cut, icm
from movos.flow.estimators import FlowEstimator
from movos.media.resizing import limit_side, resize

# Beyond what any sum of edges can outweigh.
_CERTAIN = 1e6


@dataclass
class Node:
    """One frame's part of the graph and its variables. Logits are (H, W), at the size of `image`.

    `labels` is X, by superpixel. `refined` is Y, as logits. A `fixed` frame has a say, but no longer changes.
    """

    image: np.ndarray
    unary: np.ndarray
    small: np.ndarray
    regions: Regions
    within: Edges
    from_previous: Edges | None
    labels: np.ndarray
    refined: np.ndarray | None = None
    refine: Refine | None = None
    fixed: bool = False

    @classmethod
    def build(
        cls, image: np.ndarray, unary: np.ndarray, previous: "Node | None", flow: FlowEstimator, settings: CrfSettings
    ) -> "Node":
        small = limit_side(image, settings.longest_side)
        if previous and previous.image.shape != image.shape:
            previous = None
        backward = flow.field(small, previous.small) if previous else np.zeros((*small.shape[:2], 2), np.float32)
        regions = Regions.of_frame(small, backward, settings.superpixel_side)
        within, links = spatial_edges(regions, settings.sigma_colour, settings.sigma_motion), None
        if previous:
            forward = flow.field(previous.small, small)
            links = temporal_edges(previous.regions, regions, forward, backward, settings.sigma_colour)
        unary = unary.clip(-settings.unary_limit, settings.unary_limit)
        return cls(image, unary, small, regions, within, links, regions.total(resize(unary, small.shape)) > 0)

    def evidence(self, settings: CrfSettings) -> np.ndarray:
        """For each pixel, how much less label 1 costs than label 0: equation 7, and the last term of 12."""
        if self.refined is None:
            return self.unary
        # (0 - y)^2 - (1 - y)^2 = 2y - 1, which for y = sigmoid(refined) is this tanh.
        return self.unary + settings.coupling * np.tanh(self.refined / 2)

    def field(self, settings: CrfSettings) -> np.ndarray:
        if self.fixed:
            return np.where(self.labels, _CERTAIN, -_CERTAIN)
        return self.regions.total(resize(self.evidence(settings), self.small.shape))

    def pixel_logits(self, settings: CrfSettings) -> np.ndarray:
        """X by pixel. The labels hold away from their border, and near it each pixel's own evidence decides."""
        if not settings.alpha:
            return self.evidence(settings)
        spins = np.where(self.labels, np.float32(1), np.float32(-1))[self.regions.labels]
        if settings.label_blur:
            spins = cv2.GaussianBlur(spins, (0, 0), settings.label_blur)
        return self.evidence(settings) + settings.label_weight * resize(spins, self.unary.shape)


def label_step(nodes: Sequence[Node], settings: CrfSettings) -> None:
    """Updates the `labels` of consecutive frames."""
    starts = np.cumsum([0, *(len(node.regions) for node in nodes)])
    parts = []
    for index, node in enumerate(nodes):
        first, second, weight = node.within
        parts.append((first + starts[index], second + starts[index], settings.theta_spatial * weight))
        if index and node.from_previous:
            first, second, weight = node.from_previous
            parts.append((first + starts[index - 1], second + starts[index], settings.theta_temporal * weight))
    first, second, weight = (np.concatenate(column) for column in zip(*parts, strict=True))
    edges = Edges(first, second, settings.alpha * weight.astype(float))
    field = np.concatenate([node.field(settings) for node in nodes])
    if settings.solver == "cut":
        labels = graph_cut(field, edges)
    else:
        labels = icm(np.concatenate([node.labels for node in nodes]), field, edges, settings.sweeps)
    for node, own in zip(nodes, np.split(labels, starts[1:-1]), strict=True):
        node.labels = own
