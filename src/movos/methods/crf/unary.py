"""The unary term (section 3.1): each class is a set of k-means centres in an embedding space."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from movos.config import CrfSettings
from movos.imaging import resize, to_frame
from movos.methods.tmo import input_shape
from movos.models.weights import Model
from movos.runtime.runtime import Runtime
from movos.tracking.tracker import ABSENT
from movos.types import Frame, SegmentedFrame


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


class UnaryTerm:
    """Classifies pixels by an embedding network and the visual words of the first frame."""

    def __init__(self, model: Model, settings: CrfSettings, runtime: Runtime) -> None:
        self.config, self.settings = model.inference, settings
        self._network = runtime.load(model.program())

    def stream(self, first: Frame, mask: np.ndarray, later: Iterable[Frame]) -> Iterator[SegmentedFrame]:
        embedding = self._embed(first)
        soft_mask = cv2.resize(mask.astype(np.float32), embedding.shape[:0:-1], interpolation=cv2.INTER_AREA)
        words = VisualWords.of_reference(embedding, torch.from_numpy(soft_mask), self.settings.words)
        yield first.with_masks(np.where(mask, -ABSENT, ABSENT))
        for frame in later:
            with torch.autocast("cpu", enabled=False):
                logits = words.logits(self._embed(frame), self.settings.temperature, self.settings.handicap)
            yield frame.with_masks(to_frame(logits.numpy(), frame.image.shape))

    def _embed(self, frame: Frame) -> Tensor:
        shape = input_shape(frame.image.shape, self.config.size, self.config)
        (embeddings,) = self._network(resize(frame.image, shape)[None])
        return torch.from_numpy(embeddings[0])


def k_means(points: Tensor, count: int, rounds: int = 10) -> Tensor:
    """Up to `count` centres of the (N, C) points (equations 3 and 4). The same points give the same centres."""
    centres = points[torch.randperm(len(points), generator=torch.Generator().manual_seed(0))[:count]]
    for _ in range(rounds):
        nearest = torch.cdist(points, centres).argmin(1)
        members = torch.bincount(nearest, minlength=len(centres))[:, None]
        totals = torch.zeros_like(centres).index_add_(0, nearest, points)
        centres = torch.where(members > 0, totals / members.clamp(min=1), centres)
    return centres
