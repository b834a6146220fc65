"""Algorithm 1, over a video of any length."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from movos.crf.refiner import ReferencedRefiner, Refiner
from movos.crf.settings import CrfSettings
from movos.crf.window import Node, label_step
from movos.flow.estimators import FlowEstimator
from movos.media.logits import Scored


def solve(
    frames: Iterable[Scored],
    settings: CrfSettings,
    flow: FlowEstimator,
    refiner: Refiner | None = None,
    first_is_given: bool = False,
) -> Iterator[np.ndarray]:
    """Yields each frame's (H, W) logits, holding one window of frames at a time.

    With `first_is_given`, the first frame's logits are the truth, and it is the refiner's reference. Otherwise each
    window takes one of its own frames as the reference, so that a wrong start does not last.
    """
    if not settings.alpha and refiner is None:
        yield from (unary for _, unary in frames)
        return
    frames = iter(frames)
    nodes: list[Node] = []
    referenced = None
    if first_is_given:
        for image, unary in islice(frames, 1):
            nodes.append(Node.build(image, unary, None, flow, settings))
            nodes[0].fixed = True
            referenced = refiner.with_reference(image, unary > 0) if refiner else None
            yield unary
    while True:
        for image, unary in islice(frames, settings.window - sum(not node.fixed for node in nodes)):
            nodes.append(Node.build(image, unary, nodes[-1] if nodes else None, flow, settings))
            nodes[-1].refine = referenced.for_frame(image) if referenced else None
        free = [node for node in nodes if not node.fixed]
        if not free:
            return
        label_step(nodes, settings)
        if refiner and not first_is_given:
            _take_own_reference(free, refiner, settings)
        _alternate(nodes, settings)
        is_last = len(free) < settings.window
        finished = free if is_last else free[: settings.window - settings.overlap]
        for node in finished:
            yield node.pixel_logits(settings) if node.refined is None else node.refined
        # The last finished frame stays as the boundary of the next window.
        nodes = free[len(finished) - 1 :]
        nodes[0].fixed = True


def _alternate(nodes: Sequence[Node], settings: CrfSettings) -> None:
    """The rest of the K rounds, after the first label step: Y from X, X from Y, and so on, ending on Y."""
    refinable = [(node, node.refine) for node in nodes if node.refine and not node.fixed]
    for round_ in range(settings.rounds if refinable else 0):
        if round_:
            label_step(nodes, settings)
        for node, refine in refinable:
            node.refined = refine(node.pixel_logits(settings) > 0)


def _take_own_reference(nodes: Sequence[Node], refiner: Refiner, settings: CrfSettings) -> None:
    """The first frame with an object in it becomes the reference of itself and of those after it."""
    referenced: ReferencedRefiner | None = None
    for node in nodes:
        if referenced is None and (mask := node.pixel_logits(settings) > 0).any():
            referenced = refiner.with_reference(node.image, mask)
        node.refine = referenced.for_frame(node.image) if referenced else None
