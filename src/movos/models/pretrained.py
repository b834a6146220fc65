"""Finding and reading weight files. Reading runs no code from the file."""

from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors.torch import load_file
from torch import Tensor, nn

from movos.errors import MovosError

# True: from the hub. False: a random start. A string: a local file, or the folder of a hub download.
Pretrained = bool | str


def pretrained_file(pretrained: Pretrained, repository: str, filename: str = "model.safetensors") -> Path:
    if isinstance(pretrained, str):
        given = Path(pretrained).expanduser()
        for path in (given, given / filename):
            if path.is_file():
                return path
        raise MovosError(f"No pretrained weights at {given}. Fix the path, or start from backbone.pretrained=false.")
    # Looking in the cache first keeps every later start quick, and working offline.
    if isinstance(cached := try_to_load_from_cache(repository, filename), str):
        return Path(cached)
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, filename))
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        raise MovosError(
            f"Cannot download {repository} from the Hugging Face hub ({type(error).__name__}). Connect once, and it "
            "is cached. To train without it, give a local copy with backbone.pretrained=PATH, or start from random "
            "weights with backbone.pretrained=false."
        ) from error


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
