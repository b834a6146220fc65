"""The unary term (section 3.1): each class is a set of k-means centres in an embedding space."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from movos.config import CrfSettings
from movos.imaging import region_around, resize
from movos.methods.tmo import input_shape
from movos.models.weights import Model
from movos.runtime.runtime import Runtime
from movos.tracking.tracker import MemoryBank, Prediction, Tracker

_SURE_BACKGROUND = -1.0


@dataclass(frozen=True)
class VisualWords:
    """(K, C) unit vectors for each class."""

    foreground: Tensor
    background: Tensor

    @classmethod
    def of_reference(cls, embedding: Tensor, soft_mask: Tensor, count: int) -> "VisualWords":
        """From the reference frame's (C, h, w) unit embedding, and the (h, w) share of each pixel that is object."""
        pixels, soft_mask = embedding.flatten(1).T, soft_mask.flatten()
        # An object thinner than one pixel of the embedding still gets the pixels that it covers most.
        inside, outside = soft_mask >= soft_mask.max().clamp(max=0.5), soft_mask <= soft_mask.min().clamp(min=0.5)
        return cls(*(normalize(k_means(pixels[chosen], count)) for chosen in (inside, outside)))

    def logits(self, embedding: Tensor, temperature: float, bias: float) -> Tensor:
        """The (h, w) foreground logit: a softmax over each class's best cosine. This stands for equation 5."""
        best = [(words @ embedding.flatten(1)).amax(0) for words in (self.foreground, self.background)]
        return ((best[0] - best[1] - bias) / temperature).view(embedding.shape[1:])


class UnaryTerm(Tracker):
    """Classifies the pixels of a search region by an embedding network and the first frame's visual words."""

    def __init__(self, model: Model, settings: CrfSettings, runtime: Runtime) -> None:
        self.config, self.settings = model.inference, settings
        self._network = runtime.load(model.program())

    def encode(self, image: np.ndarray) -> Tensor:
        shape = input_shape(image.shape, self.config.size, self.config)
        (embeddings,) = self._network(resize(image, shape)[None])
        return torch.from_numpy(embeddings[0])

    def memorise_mask(self, features: Tensor, mask: np.ndarray) -> VisualWords:
        soft_mask = cv2.resize(mask.astype(np.float32), features.shape[:0:-1], interpolation=cv2.INTER_AREA)
        return VisualWords.of_reference(features, torch.from_numpy(soft_mask), self.settings.words)

    def predict(self, features: Tensor, bank: MemoryBank, frame: int) -> list[Prediction]:
        first = bank.references[0].value
        words = replace(first, background=torch.cat([first.background, *(memory.value for memory in bank.recent)]))
        with torch.autocast("cpu", enabled=False):
            by_first, logits = (
                each.logits(features, self.settings.temperature, self.settings.handicap) for each in (first, words)
            )
        own = _without_strays(logits.numpy(), self.settings.margin) if self.settings.margin else logits.numpy()
        return [Prediction(own, state=by_first < _SURE_BACKGROUND)]

    def memorise_prediction(self, features: Tensor, prediction: Prediction) -> Tensor:
        """More words for the background, from where the first frame's words alone are sure of it.

        Words from the prediction itself would let the object spread or wear away, a little in each frame.
        """
        background = features.flatten(1).T[prediction.state.flatten()]
        return normalize(k_means(background[::4], self.settings.recent_words, rounds=3))


def _without_strays(logits: np.ndarray, margin: float) -> np.ndarray:
    """Removes the patches that lie mostly in the search region's margin. The region would grow to take them in."""
    count, patches = cv2.connectedComponents((logits > 0).view(np.uint8))
    shape = np.array(logits.shape)
    areas = np.bincount(patches.ravel(), minlength=count)
    central = np.bincount(patches[region_around(shape / 2, shape / margin, logits.shape)].ravel(), minlength=count)
    is_stray = (2 * central < areas) & (areas < areas[1:].max(initial=0))
    is_stray[0] = False
    return np.where(is_stray[patches], -logits, logits)


def k_means(points: Tensor, count: int, rounds: int = 10) -> Tensor:
    """Up to `count` centres of the (N, C) points (equations 3 and 4). The same points give the same centres."""
    centres = points[torch.randperm(len(points), generator=torch.Generator().manual_seed(0))[:count]]
    for _ in range(rounds if len(centres) else 0):
        nearest = torch.cdist(points, centres).argmin(1)
        members = torch.bincount(nearest, minlength=len(centres))[:, None]
        totals = torch.zeros_like(centres).index_add_(0, nearest, points)
        centres = torch.where(members > 0, totals / members.clamp(min=1), centres)
    return centres
