"""Running torchvision's RAFT on a pair of pictures."""

import pickle
import threading
from functools import cache

import numpy as np
import torch
from torch.nn.functional import pad
from torchvision.models.optical_flow import RAFT, Raft_Large_Weights, raft_large

from movos.errors import MovosError

# torchvision's DEFAULT is a retrained V2. This one is the original "Sintel" model.
SINTEL = Raft_Large_Weights.C_T_SKHT_V1
# torchvision's RAFT keeps its correlation pyramid on the module, so threads must take turns.
_TURN = threading.Lock()


@torch.inference_mode()
def estimate(first: np.ndarray, second: np.ndarray, iterations: int, weights: str | None) -> np.ndarray:
    height, width = first.shape[:2]
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    pair = torch.from_numpy(np.stack([first, second])).to(device).permute(0, 3, 1, 2) / 127.5 - 1
    rows, columns = (max(128 - side, -side % 8) for side in (height, width))
    top, left = rows // 2, columns // 2
    pair = pad(pair, (left, columns - left, top, rows - top), mode="replicate").contiguous()
    with _TURN, torch.autocast(device.type, enabled=False):
        flow = _network(weights).to(device)(pair[:1], pair[1:], num_flow_updates=iterations)[-1]
    return flow[0, :, top : top + height, left : left + width].permute(1, 2, 0).contiguous().cpu().numpy()


@cache
def _network(weights: str | None) -> RAFT:
    network = raft_large()
    try:
        state = torch.load(weights, "cpu", weights_only=True) if weights else SINTEL.get_state_dict(check_hash=True)
        network.load_state_dict(state)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise MovosError(
            f"Cannot load RAFT's weights from {weights or SINTEL.url} ({str(error).splitlines()[0]}). "
            "Use flow=dis (in `movos segment`: --flow dis), flow=precomputed, or a local copy with flow.weights=FILE."
        ) from error
    return network.eval()
