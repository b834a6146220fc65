"""The unary term (section 3.1): each class is a set of k-means centres in an embedding space."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize


@dataclass(frozen=True)
class VisualWords:
    """(K, C) unit vectors for each class."""

    foreground: Tensor
    background: Tensor

    @classmethod
    def of_reference(cls, embedding: Tensor, cover: Tensor, count: int) -> "VisualWords":
        """From the reference frame's (C, h, w) unit embedding, and the (h, w) share of each pixel that is object."""
        pixels, cover = embedding.flatten(1).T, cover.flatten()
        # An object thinner than one pixel of the embedding still gets the pixels that it covers most.
        inside, outside = cover >= cover.max().clamp(max=0.5), cover <= cover.min().clamp(min=0.5)
        return cls(*(normalize(k_means(pixels[chosen], count)) for chosen in (inside, outside)))

    def logits(self, embedding: Tensor, temperature: float, handicap: float) -> Tensor:
        """The (h, w) foreground logit: a softmax over each class's best cosine. This stands for equation 5."""
        best = [(words @ embedding.flatten(1)).amax(0) for words in (self.foreground, self.background)]
        return ((best[0] - best[1] - handicap) / temperature).view(embedding.shape[1:])


def k_means(points: Tensor, count: int, rounds: int = 10) -> Tensor:
    """Up to `count` centres of the (N, C) points (equations 3 and 4). The same points give the same centres."""
    centres = points[torch.randperm(len(points), generator=torch.Generator().manual_seed(0))[:count]]
    for _ in range(rounds):
        nearest = torch.cdist(points, centres).argmin(1)
        members = torch.bincount(nearest, minlength=len(centres))[:, None]
        totals = torch.zeros_like(centres).index_add_(0, nearest, points)
        centres = torch.where(members > 0, totals / members.clamp(min=1), centres)
    return centres
