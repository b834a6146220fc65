"""Temporal consistency of a network's masks, and cuts between shots."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from movos.flow.estimators import Dis
from movos.flow.fields import resize_flow, warp
from movos.imaging import limit_side, resize, sigmoid
from movos.metrics.measures import expected_iou, region_similarity
from movos.types import SegmentedFrame

_LONGEST_SIDE = 432
# The default network's own flow, so that it is not computed again.
_FLOW = Dis(longest_side=512)
# Within the shots of DAVIS train, these measures stay above 0.6 and 0.8. Across them, they are about 0.1 and 0.3.
_CUT_CORRELATION, _CUT_OVERLAP = 0.3, 0.65
# Set on DAVIS train at 1 to 4 frames a second. Where flow loses the object there, the warped frames differ on it by
# tens of levels. The median ratio of its areas is 0.8, and its colours overlap 0.46 more than with the background.
_FAILED_FLOW, _LEAST_AREA_RATIO, _LEAST_LEAD = 15, 0.15, 0.1


class Agreement(NamedTuple):
    """The IoU of two neighbouring frames' masks after warping. Where flow fails, their colours are compared too."""

    warped_iou: float = 1.0
    is_aligned: bool = True
    colour_similarity: float = 0.0


class Thumbnail:
    """A result at a low resolution."""

    def __init__(self, result: SegmentedFrame) -> None:
        self.frame = result.without_masks()
        self.image = limit_side(result.image, _LONGEST_SIDE)
        self.foreground = sigmoid(limit_side(result.logits, _LONGEST_SIDE))
        self.mask = self.foreground > 0.5
        self.confidence: float = expected_iou(self.foreground[None, None]).item()


def agreement_between(first: Thumbnail, second: Thumbnail) -> Agreement:
    flow = resize_flow(_FLOW.between(first.frame, second.frame), first.mask.shape)
    warped_iou = region_similarity(warp(second.foreground, flow) > 0.5, first.mask)
    warping_error = cv2.absdiff(warp(second.image, flow), first.image)
    error_on_masks = np.mean(cv2.mean(warping_error, (first.mask | second.mask).view(np.uint8))[:3])
    if error_on_masks <= _FAILED_FLOW:
        return Agreement(warped_iou)
    return Agreement(warped_iou, False, _colour_similarity(first, second))


def is_cut_between(first: Thumbnail, second: Thumbnail) -> bool:
    """A cut changes the colours, and no flow explains it."""
    if first.frame.image.shape != second.frame.image.shape:
        return True
    before, after = resize(first.image, (72, 128)), resize(second.image, (72, 128))
    if _intersection(_histogram(before), _histogram(after)) >= _CUT_OVERLAP:
        return False
    one, other = _high_pass(before), _high_pass(warp(after, Dis().field(before, after)))
    return bool((one * other).sum() <= _CUT_CORRELATION * np.linalg.norm(one) * np.linalg.norm(other))


def flow_consistency(confidences: Sequence[float], warped_ious: Sequence[float]) -> np.ndarray:
    """Each frame's confidence, times how well the five frames around it agree with their neighbours."""
    around = np.pad(warped_ious or [1.0], 1, mode="edge")[: len(confidences) + 1]
    with_both_neighbours = np.minimum(around[:-1], around[1:])
    smoothed = np.convolve(np.pad(with_both_neighbours, 2, mode="edge"), np.full(5, 1 / 5), mode="valid")
    return np.array(confidences) * smoothed


def consistency_scores(confidences: Sequence[float], agreements: Sequence[Agreement], threshold: float) -> np.ndarray:
    """`flow_consistency`, unless failed flow is what keeps most frames below the threshold, as in a time lapse.

    Then similar colours in either neighbour count too, since an object may cross the image in two such frames.
    """
    if len(agreements) == 1 and not agreements[0].is_aligned:
        # Neither of two frames can speak against the other, so each counts as a lone image does.
        return np.array(confidences)
    by_flow = flow_consistency(confidences, [each.warped_iou for each in agreements])
    similarities = np.pad([each.colour_similarity for each in agreements], 1)
    by_colour = np.array(confidences) * np.maximum(similarities[:-1], similarities[1:])
    by_either = np.maximum(by_flow, by_colour)
    return by_either if (by_either > threshold).sum() >= 2 * (by_flow > threshold).sum() else by_flow


def _colour_similarity(first: Thumbnail, second: Thumbnail) -> float:
    """0 unless the two masks could show one thing that stands out from its background."""
    smaller, larger = sorted([first.mask.sum(), second.mask.sum()])
    if smaller <= _LEAST_AREA_RATIO * larger:
        return 0.0
    first_object, first_background = _histogram(first.image, first.mask), _histogram(first.image, ~first.mask)
    second_object, second_background = _histogram(second.image, second.mask), _histogram(second.image, ~second.mask)
    similarity = _intersection(first_object, second_object)
    to_background = max(_intersection(first_object, second_background), _intersection(second_object, first_background))
    return similarity if similarity > to_background + _LEAST_LEAD else 0.0


def _histogram(image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """Of the colours in a bool `mask`, or of all. It sums to 1."""
    counts = cv2.calcHist([image], [0, 1, 2], None if mask is None else mask.view(np.uint8), [8] * 3, [0, 256] * 3)
    return counts / max(counts.sum(), 1)


def _intersection(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.minimum(first, second).sum())


def _high_pass(image: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return grey - cv2.GaussianBlur(grey, (0, 0), 3)
