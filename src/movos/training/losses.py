"""Losses on (B, 1, H, W) foreground logits. `truth` is in [0, 1], and `weight` is 0 where a pixel is ignored."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits


def cross_entropy(logits: Tensor, truth: Tensor, weight: Tensor | None = None) -> Tensor:
    """Equal to the paper's cross-entropy over two classes."""
    return binary_cross_entropy_with_logits(logits, truth, weight)


def cross_entropy_and_iou(logits: Tensor, truth: Tensor, weight: Tensor | None = None) -> Tensor:
    """The IoU term makes a small object count as much as a large one."""
    probability = logits.sigmoid() if weight is None else logits.sigmoid() * weight
    overlap = (probability * truth).sum((1, 2, 3))
    union = (probability + truth).sum((1, 2, 3)) - overlap
    # Smoothing of 0.1% of the picture keeps an empty truth from demanding a probability of exactly 0.
    smoothing = truth[0].numel() / 1000
    return cross_entropy(logits, truth, weight) + 1 - ((overlap + smoothing) / (union + smoothing)).mean()
