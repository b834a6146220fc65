"""How a network is optimised: the optimiser, the loss, and the rate by step and by part."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from movos.errors import MovosError
from movos.models.network import Network
from movos.parts import flattened, no_such_option

_KEY = "optimisation.rates"


@dataclass(frozen=True)
class Optimisation:
    """`warm_up` and `cool_down` are the shares of the run in which the rate rises from, and falls to, zero.

    `rates` gives parts of the network their own rate, by their dotted names. The innermost part that is named counts.
    A rate of 0 freezes a part, and None stands for the optimiser's.
    """

    optimizer: Callable[..., torch.optim.Optimizer]
    loss: Callable[..., Tensor]
    freeze_batch_norm: bool = True
    warm_up: float = 0.0
    cool_down: float = 0.0
    rates: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.rates, dict):
            raise MovosError(f"{_KEY} is {self.rates!r}, but it holds a rate for each part. Set +{_KEY}.PART=RATE.")
        for part, rate in self._rates.items():
            if rate is not None and (type(rate) not in {int, float} or not rate >= 0):
                raise MovosError(f"{_KEY}.{part} is {rate!r}. Give a number, such as 1e-3, or 0 to freeze the part.")

    def rate_factor(self, step: int, steps: int) -> float:
        done, left = step + 1, max(steps - step, 1)
        return min(1, done / max(self.warm_up * steps, 1), left / max(self.cool_down * steps, 1))

    def freeze_parts(self, network: nn.Module) -> None:
        """Also refuses a rate that would have no effect. It must come before DDP sees the network."""
        names = [name for name, _ in network.named_parameters()]
        trained = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        for part, rate in self._rates.items():
            if not any(_lies_in(name, part) for name in names):
                raise no_such_option(f"{_KEY}.{part}", [f"{_KEY}.{name}" for name in names], _parts_of(network))
            if rate and not any(_lies_in(name, part) for name in trained):
                raise MovosError(f"This network never trains {part}, so {_KEY}.{part} would have no effect. Remove it.")
        for name, weight in trained.items():
            weight.requires_grad_(not self._is_frozen(name))
        if not any(weight.requires_grad for weight in trained.values()):
            raise MovosError(f"{_KEY} freezes the whole network. Give some part a rate above 0.")

    def set_training_mode(self, network: Network) -> None:
        """A frozen part's BatchNorm keeps its statistics too."""
        network.train()
        if self.freeze_batch_norm:
            network.freeze_batch_norm()
        for name, module in network.named_modules():
            if isinstance(module, nn.BatchNorm2d) and self._is_frozen(name):
                module.eval()

    def optimizer_of(self, network: nn.Module) -> torch.optim.Optimizer:
        """Each group of parameters that has a rate of its own names its `part`."""
        weights = defaultdict(list)
        for name, weight in network.named_parameters():
            if weight.requires_grad:
                part = self._part_of(name)
                weights[part if self._rates.get(part) else ""].append(weight)
        own_rates = {part: {"lr": self._rates[part], "part": part} for part in weights if part}
        return self.optimizer([{"params": weights[part], **own_rates.get(part, {})} for part in sorted(weights)])

    @property
    def _rates(self) -> dict[str, float | None]:
        return flattened(self.rates)

    def _part_of(self, name: str) -> str:
        return max((part for part in self._rates if _lies_in(name, part)), key=len, default="")

    def _is_frozen(self, name: str) -> bool:
        return self._rates.get(self._part_of(name)) == 0


def _lies_in(name: str, part: str) -> bool:
    return f"{name}.".startswith(f"{part}.")


def _parts_of(network: nn.Module) -> str:
    return f"This network's parts are {', '.join(name for name, _ in network.named_children())}."
