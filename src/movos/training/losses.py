"""Losses. Logits are (B, 1, H, W), `ground_truth` is in [0, 1], and `weight` is 0 where a pixel is ignored."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool2d


def cross_entropy(logits: Tensor, ground_truth: Tensor, weight: Tensor | None = None) -> Tensor:
    """Equal to the paper's cross-entropy over two classes."""
    return binary_cross_entropy_with_logits(logits, ground_truth, weight)


def cross_entropy_and_iou(logits: Tensor, ground_truth: Tensor, weight: Tensor | None = None) -> Tensor:
    """The IoU term makes a small object count as much as a large one."""
    probability = logits.sigmoid() if weight is None else logits.sigmoid() * weight
    overlap = (probability * ground_truth).sum((1, 2, 3))
    union = (probability + ground_truth).sum((1, 2, 3)) - overlap
    # Smoothing of 0.1% of the image keeps an empty ground truth from demanding a probability of exactly 0.
    smoothing = ground_truth[0].numel() / 1000
    return cross_entropy(logits, ground_truth, weight) + 1 - ((overlap + smoothing) / (union + smoothing)).mean()


def cross_entropy_iou_and_lines(
    logits: Tensor, ground_truth: Tensor, weight: Tensor | None = None, gain: float = 2.5, emphasis: float = 8.0
) -> Tensor:
    """A rope covers less than half of each pixel that it crosses, so the other losses teach a network to drop it.

    Here what is thinner than three pixels counts `gain` times its coverage, and its errors `emphasis` times more.
    """
    opened = max_pool2d(-max_pool2d(-ground_truth, 3, 1, 1), 3, 1, 1)
    is_off_the_body = max_pool2d(opened, 3, 1, 1) <= 0.5
    lines = (gain * (ground_truth - opened) * is_off_the_body).clamp(max=1)
    target = torch.maximum(ground_truth, lines)
    on_lines = cross_entropy(logits, target, lines if weight is None else lines * weight)
    return cross_entropy_and_iou(logits, target, weight) + emphasis * on_lines


def alpha_error(uncut: Tensor, alpha: Tensor, margin: float = 0.03) -> Tensor:
    """The absolute error of a matte and its gradient. It must pass a true 0 or 1 by `margin`, to hide its noise."""
    error = uncut - alpha
    too_high, too_low = (margin + error).relu(), (margin - error).relu()
    error = torch.where(alpha < 0.002, too_high, torch.where(alpha > 0.998, too_low, error))
    shown = uncut.clamp(0, 1) - alpha
    return error.abs().mean() + sum(shown.diff(dim=axis).abs().mean() for axis in (2, 3)) / 2


def nearest_triplet(embeddings: Tensor, inside: Tensor, anchors: int = 256, margin: float = 0.3) -> Tensor:
    """The CRF paper's equation 13, with the hinge at zero that it leaves out.

    `embeddings` are (B, T, C, h, w) unit vectors, and `inside` is (B, T, h, w) bool. Anchors come from the first of
    the T frames, half from each class, and the pools are all pixels of the other frames.
    """
    vectors, inside = embeddings.flatten(3).transpose(2, 3), inside.flatten(2)
    share = inside[:, 0].float().mean(1, keepdim=True)
    chosen = torch.multinomial(1 / torch.where(inside[:, 0], share, 1 - share), anchors, replacement=True)
    anchor_vectors = vectors[:, 0].take_along_dim(chosen[..., None], dim=1)
    same = inside[:, 0].gather(1, chosen)[..., None] == inside[:, 1:].flatten(1)[:, None]
    with torch.autocast(vectors.device.type, enabled=False):
        distances = 2 - 2 * anchor_vectors @ vectors[:, 1:].flatten(1, 2).mT
    # No distance between unit vectors is above 4, so 5 stands for an empty pool.
    positive, negative = distances.masked_fill(~same, 5).min(2).values, distances.masked_fill(same, 5).min(2).values
    return ((positive - negative + margin).relu() * same.any(2)).mean()
