"""Translating other projects' state dicts."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor


def rename(state: dict[str, Tensor], rules: Sequence[tuple[str, str]]) -> dict[str, Tensor]:
    """Applies each (pattern, replacement) to each name, in order."""
    for pattern, replacement in rules:
        state = {re.sub(pattern, replacement, name): value for name, value in state.items()}
    return state


def fuse(state: dict[str, Tensor], parts: Sequence[str], whole: str) -> dict[str, Tensor]:
    """Joins the linear layers named `parts` into one named `whole`. Incomplete sets are left for loading to report."""
    state = dict(state)
    for name in [name for name in state if f".{parts[0]}." in name]:
        members = [name.replace(f".{parts[0]}.", f".{part}.") for part in parts]
        if all(member in state for member in members):
            state[name.replace(f".{parts[0]}.", f".{whole}.")] = torch.cat([state.pop(member) for member in members])
    return state
