"""How a frame and its mask relate to those before them."""

from dataclasses import dataclass

import cv2
import numpy as np

from movos.flow.estimators import Dis
from movos.flow.warping import pull
from movos.media.logits import sigmoid
from movos.media.resizing import limit_side, resize
from movos.metrics.measures import expected_iou, region_similarity

# Within the shots of DAVIS train, these measures stay above 0.6 and 0.8. Across them, they are about 0.1 and 0.3.
_CUT_CORRELATION, _CUT_OVERLAP = 0.3, 0.65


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

    def agreement(self, following: "Thumbnail") -> float:
        """The IoU of the two masks, once the flow has laid one over the other."""
        moved = pull(following.foreground, Dis().field(self.image, following.image))
        return region_similarity(moved > 0.5, self.foreground > 0.5)

    def is_cut_from(self, following: "Thumbnail") -> bool:
        """A cut changes the colours, and no flow explains it."""
        if self.shape != following.shape:
            return True
        first, second = (resize(each.image, (72, 128)) for each in (self, following))
        colours = [
            cv2.calcHist([each], [0, 1, 2], None, [8] * 3, [0, 256] * 3) / (72 * 128) for each in (first, second)
        ]
        if np.minimum(*colours).sum() >= _CUT_OVERLAP:
            return False
        one, other = _texture(first), _texture(pull(second, Dis().field(first, second)))
        return bool((one * other).sum() <= _CUT_CORRELATION * np.linalg.norm(one) * np.linalg.norm(other))


def _texture(image: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return grey - cv2.GaussianBlur(grey, (0, 0), 3)


def trust(confidences: list[float], agreements: list[float]) -> np.ndarray:
    """Each frame's confidence, times how well the five frames around it agree with their neighbours."""
    padded = np.pad(agreements or [1.0], 1, mode="edge")[: len(confidences) + 1]
    steady = np.pad(np.minimum(padded[:-1], padded[1:]), 2, mode="edge")
    return np.array(confidences) * np.convolve(steady, np.full(5, 1 / 5), mode="valid")
