"""Reading, renaming and loading state dicts. Reading runs no code from the file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from movos.errors import MovosError


def read_tensors(path: Path) -> dict[str, Any]:
    """The contents of a safetensors, `.pth` or `.ckpt` file."""
    if not path.is_file():
        raise MovosError(f"There is no weights file at {path}. Check the path.")
    try:
        contents = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # A damaged pickle can fail in any way at all.
        raise MovosError(
            f"{path} is damaged, or holds more than plain weights ({type(error).__name__}). "
            "Download or save it again, or use another checkpoint."
        ) from error
    if not isinstance(contents, dict):
        raise MovosError(f"{path} holds a {type(contents).__name__}, not named weights. Save a state dict.")
    return contents


def load_strictly(module: nn.Module, state: dict[str, Tensor], source: object) -> None:
    """`load_state_dict`, with a mismatch told in one line."""
    wanted = module.state_dict()
    # Files from before PyTorch 0.4.1 have no BatchNorm counters.
    state = {name: value for name, value in wanted.items() if name.endswith("num_batches_tracked")} | state
    faults = [f"{name} is missing" for name in wanted if name not in state]
    faults += [f"{name} is unexpected" for name in state if name not in wanted]
    faults += [
        f"{name} is {tuple(state[name].shape)}, not {tuple(value.shape)}"
        for name, value in wanted.items()
        if name in state and state[name].shape != value.shape
    ]
    if faults:
        raise MovosError(
            f"{source} does not fit this network: {faults[0]} ({len(faults)} such faults). "
            "Use the backbone and settings that the weights were made for."
        )
    module.load_state_dict(state)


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
