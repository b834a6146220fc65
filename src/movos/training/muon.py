"""Muon (Jordan et al., 2024) for weight matrices and kernels, with Adam for the rest.

torch's own Muon takes neither convolutions nor vectors.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from movos.runtime.devices import has_fast_bfloat16


class Muon(torch.optim.Optimizer):
    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.0, momentum: float = 0.9) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            # Like weights are updated together, as a GPU would otherwise wait for thousands of small launches.
            alike = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    state = self.state[weight]
                    if not state:
                        state.update(steps=0, mean=torch.zeros_like(weight), square=torch.zeros_like(weight))
                    state["steps"] += 1
                    alike[state["steps"], None if _is_thin(weight) else weight.shape].append(weight)
            for (steps, shape), weights in alike.items():
                self._update(weights, steps, shape, group)
        return loss

    @torch.no_grad()
    def _update(self, weights: list[Any], steps: int, shape: torch.Size | None, group: dict[str, Any]) -> None:
        """`weights` are matrices or kernels of one `shape`, or else thin."""
        gradients, momentum = [weight.grad for weight in weights], group["momentum"]
        means, squares = ([self.state[weight][key] for weight in weights] for key in ("mean", "square"))
        torch._foreach_lerp_(means, gradients, 1 - momentum)
        if shape:
            looking_ahead = torch.stack(torch._foreach_lerp(gradients, means, momentum))
            directions = _orthogonalise(looking_ahead.flatten(2))
            # At this scale an update is as large as a typical one of Adam's, so one rate serves both.
            scale = 0.2 * max(directions.shape[1:]) ** 0.5
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(weights, directions.float().reshape(-1, *shape).unbind(), alpha=scale * group["lr"])
        else:
            torch._foreach_lerp_(squares, torch._foreach_mul(gradients, gradients), 0.01)
            spreads = torch._foreach_sqrt(torch._foreach_div(squares, 1 - 0.99**steps))
            torch._foreach_add_(spreads, 1e-8)
            torch._foreach_addcdiv_(weights, means, spreads, -group["lr"] / (1 - momentum**steps))


def _is_thin(weight: Tensor) -> bool:
    """Vectors, stems, heads and depthwise kernels have too few directions to be worth equalising."""
    return weight.ndim < 2 or min(len(weight), weight.numel() // len(weight)) < 32


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which push every singular value of each of the (B, M, N) matrices towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    matrices = matrices.to(torch.bfloat16 if has_fast_bfloat16(matrices.device) else matrices.dtype)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices
