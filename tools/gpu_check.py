"""Compares a device with the CPU's float32, for every network and for a training step, and times the device.

It downloads nothing. Pretrained weights that are not in a cache are replaced by seeded random ones.
"""

import argparse
import copy
import logging
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from huggingface_hub import constants as hub
from pytorch_lightning import Callback, Trainer
from torch import nn
from torchvision.models.optical_flow import raft_large

from movos.config import CrfConfig, InferenceConfig, MethodConfig
from movos.errors import MovosError
from movos.flow.estimators import Dis, Raft
from movos.flow.raft import SINTEL
from movos.imaging import resize
from movos.io.images import read_image
from movos.models import embedding, guide, matting_guide, rgmp, sam2
from movos.models.fast import FastNetwork
from movos.models.hub import pretrained_file
from movos.models.network import Network, OnImages
from movos.models.protocols import OutputSelection
from movos.models.refiner import FastRefiner
from movos.models.tmo import PaperNetwork
from movos.models.weights import open_model
from movos.runtime.devices import choose_device, exact_float32, has_fast_bfloat16
from movos.runtime.program import Program, relative_error
from movos.runtime.runtime import Runtime
from movos.tracking.sam2 import REPOSITORY
from movos.training.losses import cross_entropy, nearest_triplet
from movos.training.modules import CrfModule, MotionModule
from movos.training.muon import Muon
from movos.training.optimisation import Optimisation
from tools.bench.timing import milliseconds_each

# The largest mean error of any output, as a share of that output's size.
TOLERANCES = {"float32": 0.005, "bfloat16": 0.15}
# Gradients pass through maxima and hinges, where rounding picks another branch. A missing gradient scores 1.
GRADIENT_TOLERANCES = {"float32": 0.05, "bfloat16": 0.75}
# Each network: how to build it from `pretrained`, and the name of its shipped weights.
NETWORKS: dict[str, tuple[Callable[[bool], Network], str | None]] = {
    "fast": (partial(FastNetwork, "dinov2_s"), "fast"),
    "mit_b1": (partial(PaperNetwork, "mit_b1"), None),
    "resnet101": (partial(PaperNetwork, "resnet101.tv_in1k"), None),
    "fast_embedding": (partial(embedding.FastEmbedding, "dinov2_s"), "embedding"),
    "fast_refiner": (partial(FastRefiner, "dinov2_s"), "refiner"),
    "deeplab_embedding": (partial(embedding.DeepLabEmbedding, "resnet101.tv_in1k"), None),
    "rgmp": (partial(rgmp.Rgmp, "resnet50.tv_in1k"), None),
}
PARTS = [*NETWORKS, "sam", "raft", "matting"]
Arrays = Sequence[np.ndarray]


@dataclass(frozen=True)
class Sample:
    """Three frames of a DAVIS sequence, as (3, S, S, 3) uint8 images and flow images, and (3, S, S) masks."""

    images: np.ndarray
    flows: np.ndarray
    masks: np.ndarray

    @classmethod
    def read(cls, data: Path, size: int) -> "Sample":
        frames = sorted(data.glob("DAVIS/JPEGImages/480p/*/*.jpg"))[:3]
        if len(frames) < 3:
            raise MovosError(f"{data} holds no sample of DAVIS. Name its folder with --data.")
        truths = [data / "DAVIS/Annotations/480p" / path.parent.name / f"{path.stem}.png" for path in frames]
        images, masks = (np.stack([resize(read_image(x), (size, size)) for x in paths]) for paths in (frames, truths))
        flows = np.stack([Dis().image(images[index], images[index - 1]) for index in range(3)])
        return cls(images, flows, (masks.max(axis=3) > 0).astype(np.uint8) * 255)


class Check:
    """Prints a row for each comparison, and keeps those that failed."""

    def __init__(self, device: torch.device, data: Path, size: int) -> None:
        self.device, self.data, self.size, self.sample = device, data, size, Sample.read(data, size)
        self.engines = ["torch", "cuda_graphs"] if device.type == "cuda" else ["torch"]
        # A GPU without bfloat16 never gets it by default. On the CPU, it is all that differs from the reference.
        self.precisions = ["float32", "bfloat16"] if device.type == "cpu" or has_fast_bfloat16(device) else ["float32"]
        self.failures: list[str] = []

    def part(self, name: str) -> None:
        torch.manual_seed(0)
        if name == "sam":
            self._sam()
        elif name == "raft":
            self._raft()
        elif name == "matting":
            self._matting()
        else:
            network = _network(name)
            self._inference(name, copy.deepcopy(network))
            self._training(name, network)

    def _inference(self, name: str, network: Any) -> None:
        # The frames are turned over for the second call, so that a replay of the first one's result would show.
        images, flows, masks = self.sample.images[:2], self.sample.flows[:2], self.sample.masks[:2]
        upright, turned = (images, flows, masks), (images[:, ::-1], flows[:, ::-1], masks[:, ::-1])
        if isinstance(network, rgmp.Rgmp):
            inputs: list[Arrays] = [(image, mask) for image, _, mask in (upright, turned)]
            references = self._compare("rgmp, reference", OnImages(network, rgmp.Rgmp.encode_reference), inputs)
            inputs = [(*other, *own) for own, other in zip(inputs, reversed(references), strict=True)]
            self._compare("rgmp, refining", OnImages(network, features=1), inputs)
        elif isinstance(network, FastRefiner):
            encoder = OnImages(copy.deepcopy(network), FastRefiner.encode)
            encoded = self._compare(f"{name}, encoding", encoder, [(images[:1],), (images[1:, ::-1],)])
            mask = guide.halved(masks[0])[None]
            maps = np.stack([mask] * guide.CHANNELS, axis=3)
            calls = [(*own, other[-1], other[-1], maps, mask, mask) for own, other in (encoded, encoded[::-1])]
            self._compare(f"{name}, decoding", OnImages(network, FastRefiner.decode, features=6), calls)
        elif isinstance(network, embedding.Embedding):
            self._compare(name, OnImages(network), [upright[:1], turned[:1]])
        else:
            self._compare(name, OnImages(network, OutputSelection()), [upright[:2], turned[:2]])

    def _matting(self) -> None:
        calls = []
        for image, mask in zip(self.sample.images, self.sample.masks, strict=True):
            distance = matting_guide.signed_distance(mask)
            calls.append((distance[None, None], image[None], matting_guide.side_colours(image, distance)[None]))
        self._compare("matting", OnImages(open_model("matting").build(), features=1), calls, ["float32"])

    def _sam(self) -> None:
        size = min(672, 2 * self.size)
        sam, sample = _sam_model(size), Sample.read(self.data, size)
        images = [(sample.images[:1],), (sample.images[2:, ::-1],)]
        soft_masks = [mask.astype(np.float32) / 255 for mask in (sample.masks[0], sample.masks[2, ::-1])]
        features = self._compare("sam, image encoder", sam2.ImageEncoder(sam), images)
        frames = list(zip(features, soft_masks, strict=True))
        described = self._compare(
            "sam, mask prompt", sam2.MaskPromptDecoder(sam), [(*each, soft_mask) for each, soft_mask in frames]
        )
        # A click, a box's corners, the end, and an unused point.
        points, labels = np.linspace(-0.5, 0.5, 10, dtype=np.float32).reshape(5, 2), np.eye(5, k=1, dtype=np.float32)
        self._compare(
            "sam, point prompt",
            sam2.PromptDecoder(sam),
            [(*each, points, labels, 8 * soft_mask[::4, ::4] - 4) for each, soft_mask in frames],
        )
        seen = np.zeros(1, np.float32)
        memories = self._compare(
            "sam, memory encoder", sam2.MemoryEncoder(sam), [(x[2], soft_mask, seen) for x, soft_mask in frames]
        )
        stacked, pointers = np.stack([each[0] for each in memories]), np.stack([each[2][0] for each in described])
        # bfloat16 cannot hold the age 1001.
        ages, bias = np.array([1001, 1], np.float32), np.zeros(2 * stacked.shape[1] + 8, np.float32)
        self._compare(
            "sam, memory attention",
            sam2.MemoryDecoder(sam, 1, 1),
            [(*each, pointers, ages, bias, *stacked) for each in features],
        )

    def _compare(
        self, name: str, module: nn.Module, calls: Sequence[Arrays], precisions: Sequence[str] = ()
    ) -> list[list[np.ndarray]]:
        """Returns the CPU's outputs for each call."""
        program = Program(partial(copy.deepcopy, module))
        reference = Runtime("cpu", "float32", "torch").load(program)
        expected = [reference(*inputs) for inputs in calls]
        for engine, precision in product(self.engines, precisions or self.precisions):
            run = Runtime(str(self.device), precision, engine).load(program)
            found = [run(*inputs) for inputs in calls]
            pairs = (pair for both in zip(found, expected, strict=True) for pair in zip(*both, strict=True))
            error = np.max([relative_error(*pair) for pair in pairs])
            self._report(f"{name}, {engine}, {precision}", error, TOLERANCES[precision], self._time(run, *calls[0]))
        return expected

    def _raft(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            weights = Path(torch.hub.get_dir()) / "checkpoints" / Path(SINTEL.url).name
            print(f"raft: {'pretrained' if weights.is_file() else 'random'} weights")
            if not weights.is_file():
                torch.save(raft_large().state_dict(), weights := Path(folder) / "raft.pth")
            raft, pair = Raft(weights=str(weights)), self.sample.images[:2]
            field = raft.on(str(self.device)).field
            error = relative_error(field(*pair), raft.on("cpu").field(*pair))
            self._report("raft, torch, float32", error, TOLERANCES["float32"], self._time(field, *pair))

    def _training(self, name: str, network: Network) -> None:
        expected = _train(network, self.sample, torch.device("cpu"), "float32")
        for precision in self.precisions:
            found = _train(network, self.sample, self.device, precision)
            error = abs(found.loss - expected.loss) / expected.loss
            self._report(f"{name}, training loss, {precision}", error, TOLERANCES[precision], found.milliseconds)
            error = float(np.linalg.norm(found.gradient - expected.gradient) / np.linalg.norm(expected.gradient))
            self._report(f"{name}, training gradient, {precision}", error, GRADIENT_TOLERANCES[precision], None)

    def _time(self, run: Callable[..., object], *inputs: np.ndarray) -> float:
        def call() -> int:
            run(*inputs)
            return 1

        # The comparison has warmed it up.
        return milliseconds_each(call, 1 if self.device.type == "cpu" else 9, warm_up=lambda: None)

    def _report(self, name: str, error: Any, tolerance: float, milliseconds: float | None) -> None:
        passed = error <= tolerance  # NaN fails too.
        duration = "" if milliseconds is None else f"{milliseconds:9.1f} ms"
        print(f"  {'ok' if passed else 'MISMATCH':9}{name:50}{error:9.5f} of {tolerance:<6}{duration}", flush=True)
        if not passed:
            self.failures.append(name)


def _network(name: str) -> Network:
    build, shipped = NETWORKS[name]
    try:
        network = open_model(shipped).build() if shipped else build(True)
        print(f"{name}: {'shipped weights' if shipped else 'a pretrained backbone, and random weights above it'}")
    except MovosError:
        network = build(False)
        print(f"{name}: random weights")
    for module in network.modules():
        # A new ResNet's blocks start at zero, which would hide whatever they compute.
        if isinstance(module, nn.BatchNorm2d) and module.affine and not module.weight.any():
            nn.init.constant_(module.weight, 0.2)
        # Each device has random numbers of its own.
        if hasattr(module, "drop_prob"):
            module.drop_prob = 0.0
    return network


def _sam_model(size: int) -> Any:
    from transformers import Sam2VideoConfig, Sam2VideoModel

    try:
        model = sam2.load_sam2(pretrained_file(True, REPOSITORY).parent, size)
        print("sam: pretrained weights")
    except MovosError:
        model = Sam2VideoModel(sam2.resized(Sam2VideoConfig(), size)).eval().requires_grad_(False)
        print("sam: random weights")
    return model


class _Steps(Callback):
    """The loss and the gradient of the first step, and the time of the last."""

    loss: float
    gradient: np.ndarray
    milliseconds: float

    def on_train_batch_start(self, *_: Any) -> None:
        self.start = time.perf_counter()

    def on_before_optimizer_step(self, trainer: Trainer, module: Any, _: Any) -> None:
        if trainer.global_step == 0:
            gradients = [weight.grad.flatten() for weight in module.parameters() if weight.grad is not None]
            self.gradient = torch.cat(gradients).cpu().numpy()

    def on_train_batch_end(self, trainer: Trainer, _: Any, output: Any, *__: Any) -> None:
        loss = output["loss"].item()  # Waits for the device.
        self.milliseconds = 1000 * (time.perf_counter() - self.start)
        if trainer.global_step == 1 or not np.isfinite(loss):
            self.loss = loss


def _train(network: Network, sample: Sample, device: torch.device, precision: str) -> _Steps:
    """Runs the network's own LightningModule on one batch."""
    images, flows, masks = map(torch.from_numpy, (sample.images, sample.flows, sample.masks))
    network, steps = copy.deepcopy(network), _Steps()
    optimizer: Any = Muon if network.frozen_trunk() else torch.optim.Adam
    loss: Any = nearest_triplet if isinstance(network, embedding.Embedding) else cross_entropy
    optimisation = Optimisation(partial(optimizer, lr=1e-5), loss)
    module: MotionModule | CrfModule
    if network.role != "motion":
        module = CrfModule(network, Dis(), InferenceConfig(), MethodConfig(crf=CrfConfig()), optimisation)
        batch = {"images": images[None], "masks": masks[None], "guide": masks[:1]}
    else:
        module = MotionModule(network, Dis(), InferenceConfig(), MethodConfig(), optimisation)
        batch = {"image": images[:2], "flow": flows[:2], "mask": masks[:2], "ignored": 0 * masks[:2]}
        batch["motion_valid"] = torch.tensor([True, False])
    trainer = Trainer(
        accelerator=device.type,
        devices=[device.index] if device.type == "cuda" else 1,
        precision="bf16-mixed" if precision == "bfloat16" else "32-true",
        max_steps=1 if device.type == "cpu" else 4,
        callbacks=[steps],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    torch.manual_seed(0)
    with exact_float32(device), patch("torch.multinomial", partial(_drawn_on_cpu, torch.multinomial)):
        trainer.fit(module, _repeated(batch))
    return steps


def _repeated(batch: dict[str, torch.Tensor]) -> Iterator[dict[str, torch.Tensor]]:
    while True:
        yield batch


def _drawn_on_cpu(multinomial: Any, weights: torch.Tensor, *arguments: Any, **options: Any) -> torch.Tensor:
    """So that the triplet loss takes the same anchors on every device."""
    generator = torch.Generator().manual_seed(0)
    return multinomial(weights.cpu(), *arguments, **options, generator=generator).to(weights.device)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="such as cuda:1. With cpu, it tries the check itself")
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared/data")
    parser.add_argument("--size", type=int, default=384, help="the images' side, a multiple of 32")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args(arguments)
    try:
        check = Check(choose_device(options.device), options.data, options.size)
    except MovosError as error:
        sys.exit(f"Nothing was checked. {error}")
    print(f"{check.device} against the CPU's float32, with torch {torch.__version__}. Times are for one call or step.")
    with patch.object(hub, "HF_HUB_OFFLINE", True), warnings.catch_warnings(action="ignore"):
        for name in options.parts:
            check.part(name)
    if check.failures:
        sys.exit(f"{len(check.failures)} mismatches: {'; '.join(check.failures)}")
    print("All agree.")


if __name__ == "__main__":
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    main()
