"""The paper's network as the official code runs it: float32, eager, channels first, one frame at a time.

Random weights take as long as trained ones.
"""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.utils.data import DataLoader

from movos.config import InferenceConfig
from movos.data.examples import MixedExamples
from movos.data.flow_cache import FlowCache
from movos.data.synthetic import SyntheticStills, SyntheticVideos
from movos.data.views import PaperViews
from movos.flow.estimators import Dis
from movos.imaging import to_square
from movos.io.sources import open_source
from movos.methods.tmo import select_output
from movos.models.hub import pretrained_file
from movos.models.layers import Normalise
from movos.models.network import to_batch
from movos.models.protocols import OutputSelection
from movos.models.sam2 import load_sam2
from movos.models.tmo import DecodingBlock, PaperNetwork
from movos.runtime.devices import choose_device
from movos.tracking.sam2 import REPOSITORY
from movos.training.losses import cross_entropy
from tools.bench.tasks import TRAINING_SET
from tools.bench.timing import milliseconds_each


def plain_network(backbone: str, size: int) -> PaperNetwork:
    network = PaperNetwork(backbone, pretrained=False, size=size)
    for module in network.modules():
        if isinstance(module, DecodingBlock):
            module.forward = partial(_decode_as_published, module)  # type: ignore[method-assign]
        if isinstance(module, Normalise) or module in (network.appearance_encoder, network.motion_encoder):
            module.register_forward_hook(_channels_first)
    return network


def _decode_as_published(block: DecodingBlock, level: Tensor, coarser: Tensor | None) -> Tensor:
    features = block.project(level).relu()
    if coarser is not None:
        features = torch.cat([features, interpolate(coarser, level.shape[2:], mode="bicubic")], dim=1)
    return block.attention(block.blend(features).relu())


def _channels_first(_module: nn.Module, _inputs: Any, output: Any) -> Any:
    return output.contiguous() if isinstance(output, Tensor) else [level.contiguous() for level in output]


def inference(backbone: str, size: int, device: str) -> float:
    """Milliseconds for a 480p frame that is already decoded and has its flow, with selection."""
    place = choose_device(device)
    network, protocol = plain_network(backbone, size).eval().to(place), OutputSelection()
    frame_and_flow = torch.rand(2, 1, 3, 480, 854)

    @torch.no_grad()
    def frame() -> int:
        inputs = (interpolate(each.to(place), (size, size), mode="bicubic") for each in frame_and_flow)
        from_flow, from_image = protocol(network, *inputs)
        took_flow = select_output(
            from_flow.sigmoid(), from_image.sigmoid(), InferenceConfig(confidence="official")
        ).took_flow
        return len((interpolate(from_flow if took_flow else from_image, (480, 854), mode="bicubic") > 0).cpu())

    return milliseconds_each(frame, runs=5)


def training(backbone: str, size: int, batch_size: int, device: str, cache: Path) -> float:
    """Milliseconds a sample, with loading in two worker processes."""
    place, drawn = choose_device(device), TRAINING_SET
    videos = SyntheticVideos(cache, "train", drawn["clips"], drawn["frames"], drawn["size"])
    stills = SyntheticStills(cache, drawn["count"], drawn["size"])
    examples: Any = MixedExamples(videos.load(), stills.load(), FlowCache(Dis(), cache), 0, 0.25, PaperViews(size))
    batches = iter(DataLoader(examples, batch_size, sampler=range(4 * batch_size), num_workers=2))
    network = plain_network(backbone, size).to(place)
    network.freeze_batch_norm()
    optimizer, like = torch.optim.Adam(network.parameters(), 1e-5), next(network.parameters())

    def step() -> int:
        batch = next(batches)
        motion = torch.where(batch["motion_valid"].view(-1, 1, 1, 1), batch["flow"], batch["image"])
        optimizer.zero_grad()
        loss = cross_entropy(
            network(to_batch(batch["image"], like), to_batch(motion, like)), to_batch(batch["mask"], like)
        )
        loss.backward()
        optimizer.step()
        loss.item()  # Waits for a GPU.
        return batch_size

    return milliseconds_each(step)


@torch.inference_mode()
def clicks(clip: Path, device: str) -> tuple[float, float]:
    """SAM 2.1 as transformers runs it, at 1024 pixels: a click with the image encoder, and one without."""
    from transformers import Sam2Model

    video_model = load_sam2(pretrained_file(True, REPOSITORY).parent, 1024)
    model = Sam2Model(video_model.config).eval().to(device)
    model.load_state_dict(video_model.state_dict(), strict=False)
    image = to_square(next(open_source(clip).frames).image, 1024)
    pixels, point = to_batch(image[None], next(model.parameters())), torch.full((1, 1, 1, 2), 512.0, device=device)
    embeddings = model.get_image_embeddings(pixels)

    def click(**image: object) -> int:
        return len(model(**image, input_points=point).pred_masks.cpu())

    first = milliseconds_each(lambda: click(pixel_values=pixels))
    return first, milliseconds_each(lambda: click(image_embeddings=embeddings))
