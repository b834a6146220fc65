"""Running torchvision's RAFT on a pair of images."""

import math
import pickle
import threading
from functools import cache

import numpy as np
import torch
from torch.nn.functional import pad
from torchvision.models.optical_flow import RAFT, Raft_Large_Weights, raft_large

from movos.errors import MovosError
from movos.flow.fields import resize_flow
from movos.imaging import resize
from movos.runtime.devices import choose_device, exact_float32

# torchvision's DEFAULT is a retrained V2. This one is the original "Sintel" model.
SINTEL = Raft_Large_Weights.C_T_SKHT_V1
# RAFT compares all pairs of places, so its memory grows with the square of the pixels: 1.1 GB here, 89 GB at 4K.
MOST_PIXELS = 1280 * 720
_LEAST_SIDE = 128
# torchvision's RAFT keeps its correlation pyramid on the module, so threads must take turns.
_TURN = threading.Lock()


def estimate(first: np.ndarray, second: np.ndarray, iterations: int, weights: str | None, device: str) -> np.ndarray:
    """The flow at the frames' size. Frames above `MOST_PIXELS` are shrunk for the network."""
    height, width = first.shape[:2]
    scale = math.sqrt(MOST_PIXELS / (max(height, _LEAST_SIDE) * max(width, _LEAST_SIDE)))
    if scale >= 1:
        return _run(first, second, iterations, weights, choose_device(device))
    small = max(1, int(height * scale)), max(1, int(width * scale))
    flow = _run(resize(first, small), resize(second, small), iterations, weights, choose_device(device))
    return resize_flow(flow, first.shape)


@torch.inference_mode()
def _run(
    first: np.ndarray, second: np.ndarray, iterations: int, weights: str | None, device: torch.device
) -> np.ndarray:
    height, width = first.shape[:2]
    pair = torch.from_numpy(np.stack([first, second])).to(device).permute(0, 3, 1, 2).float() / 127.5 - 1
    rows, columns = (max(_LEAST_SIDE - side, -side % 8) for side in (height, width))
    top, left = rows // 2, columns // 2
    pair = pad(pair, (left, columns - left, top, rows - top), mode="replicate").contiguous()
    with _TURN, torch.autocast(device.type, enabled=False), exact_float32(device):
        flow = _network(weights, device)(pair[:1], pair[1:], num_flow_updates=iterations)[-1]
    return flow[0, :, top : top + height, left : left + width].permute(1, 2, 0).contiguous().cpu().numpy()


@cache
@torch.random.fork_rng([])  # The random start that is overwritten must not use up the caller's numbers.
def _network(weights: str | None, device: torch.device) -> RAFT:
    network = raft_large()
    try:
        state = torch.load(weights, "cpu", weights_only=True) if weights else SINTEL.get_state_dict(check_hash=True)
        network.load_state_dict(state)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise MovosError(
            f"Cannot load RAFT's weights from {weights or SINTEL.url} ({type(error).__name__}). "
            "Use flow=dis (in `movos segment`: --flow dis), flow=precomputed, or a local copy with flow.weights=FILE."
        ) from error
    return network.eval().to(device, torch.float32)
