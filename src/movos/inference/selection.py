"""Adaptive output selection (TMO, section III-D)."""

import torch
from torch import Tensor

from movos.inference.recipe import Recipe


def confidence(logits: Tensor, rule: str, h: float | None = None) -> Tensor:
    """One score for each of the (B, 1, H, W) foreground logits."""
    foreground = logits.flatten(1).sigmoid()  # Equation 3.
    if rule == "object":
        # The IoU that the mask expects of itself. Sure background adds nothing, so an empty mask scores 0.
        inside = foreground > 0.5
        return (foreground * inside).sum(1) / torch.where(inside, 1, foreground).sum(1).clamp(min=1)
    if h is None:
        h = 0.05 if rule == "paper" else 0.1
    margin = (h - torch.minimum(foreground, 1 - foreground)).clamp(min=0)  # Equation 4.
    # Equation 5 is a plain sum, but the official code takes the root of the summed squares.
    return margin.sum(1) if rule == "paper" else margin.norm(dim=1)


def prefers_flow(from_flow: Tensor, from_image: Tensor, recipe: Recipe) -> Tensor:
    """(B,) bool. A tie goes to flow."""
    flow, image = (confidence(logits, recipe.confidence, recipe.h) for logits in (from_flow, from_image))
    return flow + recipe.flow_bonus * (flow > 0) >= image
