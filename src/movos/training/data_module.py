"""The DataModule. Data sets are looked for when it is built, so a missing one stops a run before any work."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from movos.config import UserConfig
from movos.data.clips import Clip
from movos.data.data_sets import Stills, Videos, split_held_out
from movos.data.flow_cache import FlowCache
from movos.data.overlap import check_apart
from movos.errors import MovosError
from movos.flow.estimators import FlowEstimator, Precomputed
from movos.metrics.scoring import Scoring
from movos.training.augmentation import augment
from movos.training.cached_examples import CachedExamples
from movos.training.evaluation import Shard


@dataclass(frozen=True)
class StepBatches:
    """This rank's part of each step's examples. Any number of ranks, and a resumed run, see the same batches."""

    trainer: Trainer
    batch_size: int

    def __len__(self) -> int:
        return self.trainer.max_steps * self.trainer.accumulate_grad_batches

    def __iter__(self) -> Iterator[range]:
        parts = self.trainer.accumulate_grad_batches
        size = self.batch_size // parts
        for batch in range(self.trainer.global_step * parts, len(self)):
            yield range(batch * size + self.trainer.global_rank, (batch + 1) * size, self.trainer.world_size)


class DataModule(LightningDataModule):
    """`examples` builds the training examples from `clips`, `stills`, `flows` and `seed`.

    `batch_size` is that of one optimiser step, over all devices. docs/configuration.md has the other options.
    """

    trainer: Trainer

    def __init__(
        self,
        benchmark: Videos | None,
        flow: FlowEstimator,
        cache: str | Path,
        videos: Videos | None = None,
        stills: Stills | None = None,
        examples: Callable[..., Any] | None = None,
        seed: int = 0,
        batch_size: int = 16,
        workers: int = 0,
        hold_out_every: int | None = None,
        cache_views: bool = False,
        stride: int = 1,
        sequences: Sequence[str] | None = None,
        flow_gap: int = 1,
        user: UserConfig | None = None,
    ) -> None:
        super().__init__()
        self.videos, self.benchmark, self.cache = videos, benchmark, Path(cache).expanduser()
        self.batch_size, self.workers, self.cache_views = batch_size, workers, cache_views
        self.flows, self.user = FlowCache(flow, cache), user or UserConfig()
        clips, self.held_out = split_held_out(videos.load() if videos else [], hold_out_every)
        self.examples: Any = None
        if examples:
            self.examples = examples(clips=clips, stills=stills.load() if stills else [], flows=self.flows, seed=seed)
        if flow_gap > 1 and isinstance(flow, Precomputed):
            raise MovosError(
                f"Precomputed flow points to the next frame. For flow_gap={flow_gap}, choose another flow."
            )
        tested = _named(benchmark.load(), sequences) if benchmark else []
        self.test_clips = [replace(clip.thinned(stride), flow_gap=flow_gap) for clip in tested]
        if benchmark and not self.test_clips:
            raise MovosError(f"The benchmark {type(benchmark).__name__} has no clips. Check its options.")
        check_apart(clips, self.test_clips)

    def prepare_data(self) -> None:
        if self.trainer.state.fn != "fit":
            return
        parts = self.trainer.world_size * self.trainer.accumulate_grad_batches
        if self.batch_size < 1 or self.batch_size % parts:
            raise MovosError(f"data.batch_size={self.batch_size} is the global batch. Make it a multiple of {parts}.")
        self.examples.prepare(str(self.trainer.strategy.root_device))
        if self.cache_views:
            count, device = self.trainer.max_steps * self.batch_size, self.trainer.strategy.root_device
            self._cached_examples().fill(count, device)

    def train_dataloader(self) -> DataLoader:
        examples = self._cached_examples() if self.cache_views else self.examples
        return DataLoader(
            examples,  # type: ignore[arg-type]
            batch_sampler=StepBatches(self.trainer, self.batch_size),  # type: ignore[arg-type]
            num_workers=self.workers,
            pin_memory=self.trainer.strategy.root_device.type == "cuda",
        )

    def val_dataloader(self) -> Any:
        return self._shard(self.held_out, self.videos) if self.videos and self.held_out else []

    def test_dataloader(self) -> Any:
        return self._shard(self.test_clips, self.benchmark) if self.benchmark else []

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch if isinstance(batch, Shard) else super().transfer_batch_to_device(batch, device, dataloader_idx)

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        return augment(batch) if self.trainer.training else batch

    def _shard(self, clips: Sequence[Clip], videos: Videos) -> DataLoader:
        """By video and with no padding, or some videos would count twice."""
        own = clips[self.trainer.global_rank :: self.trainer.world_size]
        shards: Any = [Shard(own, clips, getattr(videos, "scoring", Scoring()), self.flows, self.user)]
        return DataLoader(shards, batch_size=None)

    def _cached_examples(self) -> CachedExamples:
        network: Any = self.trainer.lightning_module.network
        if (trunk := network.frozen_trunk()) is None:
            raise MovosError("Only a network with a frozen trunk can cache its views. Set data.cache_views=false.")
        return CachedExamples(self.examples, trunk, self.cache)


def _named(clips: Sequence[Clip], names: Sequence[str] | None) -> Sequence[Clip]:
    if names is None:
        return clips
    known = [clip.name for clip in clips]
    for name in names:
        if name not in known:
            nearest = ", ".join(difflib.get_close_matches(name, known) or known[:3])
            fix = " A name of digits needs quotes, as in \"sequences=['007']\"." if name.isdecimal() else ""
            raise MovosError(f"The benchmark has no sequence {name}. Some that it has: {nearest}.{fix}")
    return [clip for clip in clips if clip.name in names]
