"""How a frame and its mask relate to those before them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from movos.flow.estimators import Dis
from movos.flow.warping import pull
from movos.media.logits import sigmoid
from movos.media.resizing import limit_side, resize
from movos.metrics.measures import expected_iou, region_similarity

# Within the shots of DAVIS train, these measures stay above 0.6 and 0.8. Across them, they are about 0.1 and 0.3.
_CUT_CORRELATION, _CUT_OVERLAP = 0.3, 0.65
# Set on DAVIS train at 1 to 4 frames a second. Where flow loses the object there, the warped frames differ on it by
# tens of levels. The median ratio of its areas is 0.8, and its colours overlap 0.46 more than with the background.
_FAILED_FLOW, _LEAST_AREA_RATIO, _LEAST_LEAD = 15, 0.15, 0.1


class Link(NamedTuple):
    """How the masks of two neighbouring frames compare.

    Args:
        agreement: their IoU, once the flow has laid one over the other.
        is_aligned: whether the flow explains the change where the masks are. If not, `agreement` says nothing.
        likeness: how alike their colours are, or 0 if they are aligned.
    """

    agreement: float = 1.0
    is_aligned: bool = True
    likeness: float = 0.0


@dataclass(frozen=True)
class Thumbnail:
    shape: tuple[int, ...]
    image: np.ndarray
    foreground: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray, logits: np.ndarray) -> "Thumbnail":
        return cls(image.shape, limit_side(image, 432), sigmoid(limit_side(logits, 432)))

    def confidence(self) -> float:
        return expected_iou(self.foreground[None, None]).item()

    def link(self, following: "Thumbnail") -> Link:
        flow, mask = Dis().field(self.image, following.image), self.foreground > 0.5
        agreement = region_similarity(pull(following.foreground, flow) > 0.5, mask)
        either = (mask | (following.foreground > 0.5)).view(np.uint8)
        residual = cv2.mean(cv2.absdiff(pull(following.image, flow), self.image), either)[:3]
        return (
            Link(agreement) if np.mean(residual) <= _FAILED_FLOW else Link(agreement, False, self._likeness(following))
        )

    def _likeness(self, other: "Thumbnail") -> float:
        """The overlap of the colours in the two masks. It is 0 unless they could be one thing that stands out."""
        masks = [each.foreground > 0.5 for each in (self, other)]
        smaller, larger = sorted(mask.sum() for mask in masks)
        if smaller <= _LEAST_AREA_RATIO * larger:
            return 0.0
        first, second = _colours(self.image, masks[0]), _colours(other.image, masks[1])
        with_background = max(
            _overlap(first, _colours(other.image, ~masks[1])), _overlap(second, _colours(self.image, ~masks[0]))
        )
        likeness = _overlap(first, second)
        return likeness if likeness > with_background + _LEAST_LEAD else 0.0

    def is_cut_from(self, following: "Thumbnail") -> bool:
        """A cut changes the colours, and no flow explains it."""
        if self.shape != following.shape:
            return True
        first, second = (resize(each.image, (72, 128)) for each in (self, following))
        if _overlap(_colours(first), _colours(second)) >= _CUT_OVERLAP:
            return False
        one, other = _texture(first), _texture(pull(second, Dis().field(first, second)))
        return bool((one * other).sum() <= _CUT_CORRELATION * np.linalg.norm(one) * np.linalg.norm(other))


def _colours(image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """A histogram that sums to 1, of the pixels in a bool `mask` or of all."""
    counts = cv2.calcHist([image], [0, 1, 2], None if mask is None else mask.view(np.uint8), [8] * 3, [0, 256] * 3)
    return counts / max(counts.sum(), 1)


def _overlap(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.minimum(first, second).sum())


def _texture(image: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return grey - cv2.GaussianBlur(grey, (0, 0), 3)


def trust(confidences: list[float], agreements: list[float]) -> np.ndarray:
    """Each frame's confidence, times how well the five frames around it agree with their neighbours."""
    padded = np.pad(agreements or [1.0], 1, mode="edge")[: len(confidences) + 1]
    steady = np.pad(np.minimum(padded[:-1], padded[1:]), 2, mode="edge")
    return np.array(confidences) * np.convolve(steady, np.full(5, 1 / 5), mode="valid")


def trust_at_any_rate(confidences: list[float], links: Sequence[Link], least: float) -> np.ndarray:
    """`trust`, unless failed flow is what keeps most frames below `least`, as in a time lapse.

    Then likeness to either neighbour counts too, since an object may cross the picture in two such frames.
    """
    if len(links) == 1 and not links[0].is_aligned:
        # Neither of two frames can speak against the other, so each counts as a lone picture does.
        return np.array(confidences)
    by_flow = trust(confidences, [link.agreement for link in links])
    likeness = np.pad([link.likeness for link in links], 1)
    by_either = np.maximum(by_flow, np.array(confidences) * np.maximum(likeness[:-1], likeness[1:]))
    return by_either if (by_either > least).sum() >= 2 * (by_flow > least).sum() else by_flow
