"""The LightningModules: the motion-as-option network, the higher-order CRF, and the matting network."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from movos.config import CrfConfig, InferenceConfig, MethodConfig, compose, validate
from movos.errors import MovosError
from movos.flow.estimators import FlowEstimator
from movos.io.frame_store import FrameStore
from movos.io.given_mask import read_given_mask
from movos.io.image_writer import is_signed
from movos.io.sources import open_source
from movos.methods.crf.solver import Crf
from movos.metrics.report import headline
from movos.models.matting import alpha_of
from movos.models.network import Network, to_batch
from movos.models.state_dicts import read_tensors
from movos.models.weights import DESCRIPTION, Model, describe, save_weights
from movos.pipeline import Pipeline, check_method, load_model
from movos.sweeps.records import MASKS
from movos.tracking.timeline import Timeline
from movos.training.evaluation import Outcome, Shard, score_shard
from movos.training.optimisation import Optimisation
from movos.types import SegmentedFrame

# The key of the CRF's options in a checkpoint.
_CRF = "movos_crf"


class BaseModule(LightningModule):
    """Optimises one network, and runs the method of `config` with it on whole videos.

    `flow` and `inference` are stored with the weights. After a test, `outcome` holds the scores, and `setup_of_test`
    how they were computed. `logged_step` is their place in the curves, if this trainer did not do the training.
    A module that `is_baseline` holds the weights from before a training: its test is logged apart, and writes no masks.
    """

    roles: ClassVar[tuple[str, ...]]
    outcome: Outcome
    setup_of_test: dict[str, str]
    logged_step: int | None = None
    is_baseline: bool = False

    def __init__(
        self,
        network: Network,
        flow: FlowEstimator,
        inference: InferenceConfig,
        config: MethodConfig,
        optimisation: Optimisation | None = None,
    ) -> None:
        super().__init__()
        if network.role not in self.roles:
            raise MovosError(f"This network needs {module_for(network.role).__name__}, not {type(self).__name__}.")
        check_method(config, network.role)
        describe(network, flow, inference)  # Refuses now what could not be stored after the training.
        self.network: Any = network.to(memory_format=torch.channels_last)
        if optimisation:
            optimisation.freeze_parts(self.network)
        self.flow, self.inference, self.config, self._optimisation = flow, inference, config, optimisation
        self._pipeline: Pipeline | None = None

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | Path,
        map_location: Any = None,
        overrides: Sequence[str] = (),
        config_dir: str | Path | None = None,
        optimisation: Optimisation | None = None,
    ) -> Self:
        """From a checkpoint or any other weights. `overrides` and `config_dir` are those of `Segmenter`."""
        base = MethodConfig(str(checkpoint_path), crf=cls._stored_crf(Path(checkpoint_path)), precision="float32")
        config = compose(overrides, Path(config_dir) if config_dir else None, base)
        model = load_model(config)
        module = cls(model.build(), model.flow, model.inference, config, optimisation)
        return module.to(map_location or "cpu")

    @classmethod
    def _stored_crf(cls, path: Path) -> CrfConfig | None:
        return None

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[DESCRIPTION] = describe(self.network, self.flow, self.inference)

    def save_weights(self, path: Path) -> None:
        save_weights(path, self.network, self.flow, self.inference)

    def pipeline(self, **changes: str) -> Pipeline:
        """The method, with the network's weights as they are now. `changes` are to the config."""
        config, model = replace(self.config, **changes), Model.of(self.network, self.flow, self.inference)  # type: ignore[arg-type]
        cached = self._pipeline
        wanted = config, model.identity, str(self.device)
        if not (cached and model.identity and (cached.config, cached.model.identity, cached.runtime.device) == wanted):
            cached = self._pipeline = Pipeline(config, str(self.device), model)
        return cached

    def __getstate__(self) -> dict[str, Any]:
        """A pipeline holds locks and compiled graphs, so a copy builds its own."""
        return super().__getstate__() | {"_pipeline": None}

    @property
    def optimisation(self) -> Optimisation:
        if self._optimisation is None:
            raise MovosError("This module was built for inference. To train it, give it an Optimisation.")
        return self._optimisation

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = self.optimisation.optimizer_of(self.network)
        steps = self.trainer.max_steps
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: self.optimisation.rate_factor(step, steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_start(self) -> None:
        self.optimisation.set_training_mode(self.network)

    def validation_step(self, shard: Shard) -> None:
        # The weights change from one validation to the next, so compiling them would not pay.
        precision = "auto" if self.config.precision == "int8" else self.config.precision
        self._evaluate(shard, "val", self.pipeline(precision=precision, engine="torch"), None)

    def test_step(self, shard: Shard) -> None:
        if self.is_baseline:
            self.outcome = self._evaluate(shard, "before", self.pipeline(), None)
            return
        folder = Path(self.trainer.default_root_dir) / MASKS
        if self.trainer.is_global_zero:
            # An earlier test's masks would pass for a part of these, if the benchmark has lost files since.
            for earlier in filter(is_signed, list(folder.rglob("*.png"))):
                earlier.unlink()
        folder, pipeline = self.trainer.strategy.broadcast(folder), self.pipeline()
        self.outcome = self._evaluate(shard, "test", pipeline, folder)
        ran = _over_ranks(pipeline.runtime.ran()) | {"device": self.device.type}
        self.setup_of_test = pipeline.other_weights() | ran

    def predict_step(self, batch: Any) -> Tensor:
        """The (T, H, W) uint8 ids of one video: a path, (T, H, W, 3) uint8 RGB, or `{"video": ..., "mask": ...}`."""
        video, mask = (batch["video"], batch.get("mask")) if isinstance(batch, dict) else (batch, None)
        return torch.from_numpy(np.stack([result.labels for result in self._segment(video, mask)]))

    def _segment(self, video: Any, mask: Any) -> Iterator[SegmentedFrame]:
        video, mask = (each.cpu().numpy() if isinstance(each, Tensor) else each for each in (video, mask))
        prompts = [] if mask is None else read_given_mask(mask).prompts(0)
        if prompts and self.network.role == "motion" and not self.config.tracker:
            raise MovosError("This network takes no mask. To track one, add the override tracker=mask.")
        with torch.autocast(self.device.type, enabled=False):
            timeline = Timeline(FrameStore(open_source(video)), self.pipeline())
            timeline.extend(prompts)
            yield from timeline.propagate(keep=False)

    def _evaluate(self, shard: Shard, stage: str, pipeline: Pipeline, mask_folder: Path | None) -> Outcome:
        # The training precision must not reach in here, or scores would differ from those of `movos segment`.
        with torch.autocast(self.device.type, enabled=False), torch.random.fork_rng([]):
            outcome = score_shard(shard, pipeline, mask_folder)
        self._pipeline = None  # Its copy of the network would take up memory while the training goes on.
        scores = {f"{stage}/{name}": value for name, value in headline(outcome.report).items()}
        scores |= {f"{stage}/{name}": value for name, value in outcome.details().items() if isinstance(value, float)}
        if self.logged_step is not None:
            scores["step"] = float(self.logged_step)
        self.log_dict(scores, batch_size=1, sync_dist=True, reduce_fx="max")
        return outcome


class MotionModule(BaseModule):
    """The motion-as-option network, for unsupervised VOS."""

    roles = ("motion",)

    def forward(self, image: Tensor, flow: Tensor | None = None, frozen_features: Tensor | None = None) -> Tensor:
        """From (B, 3, H, W) RGB in [0, 1], and colour-coded flow if there is any, to (B, 1, h, w) logits."""
        motion = image if flow is None else flow
        return self.network(image, motion) if frozen_features is None else self.network(image, motion, frozen_features)

    def training_step(self, batch: dict[str, Tensor]) -> Tensor:
        like = next(self.parameters())
        # Code Listing 1: the motion encoder gets the flow where it is valid, and the image elsewhere.
        motion = torch.where(batch["motion_valid"].view(-1, 1, 1, 1), batch["flow"], batch["image"])
        logits = self(to_batch(batch["image"], like), to_batch(motion, like), _frozen_features(batch))
        ground_truth = adaptive_avg_pool2d(batch["mask"][:, None] / 255, logits.shape[2:])
        ignored = adaptive_avg_pool2d(batch["ignored"][:, None] / 255, logits.shape[2:])
        loss = self.optimisation.loss(logits, ground_truth, 1 - ignored)
        self.log("train/loss", loss, prog_bar=True)
        return loss


class CrfModule(BaseModule):
    """The higher-order CRF, for semi-supervised VOS.

    The paper trains its embedding and its refiner apart. `network` is the one in training, and the config's `crf`
    names the other, which is frozen and is not stored in checkpoints.
    """

    roles = ("embedding", "refiner")

    @property
    def crf(self) -> Crf:
        """The `embedding`, the `refiner` and the solver, with the network's weights as they are now."""
        return self.pipeline().crf

    def forward(self, images: Tensor, first_mask: Tensor) -> Tensor:
        """Solves the CRF, from (T, 3, H, W) RGB in [0, 1] and an (H, W) mask to (T, 1, H, W) logits.

        The label step is discrete, so there is no gradient.
        """
        video = (255 * images.detach()).round().to(torch.uint8).permute(0, 2, 3, 1)
        logits = np.stack([result.logits for result in self._segment(video, first_mask)])
        return torch.from_numpy(logits)[:, None].to(images.device)

    def training_step(self, batch: dict[str, Tensor]) -> Tensor:
        like, examples_and_steps = next(self.parameters()), batch["images"].shape[:2]
        images = to_batch(batch["images"].flatten(0, 1), like).unflatten(0, examples_and_steps)
        masks = to_batch(batch["masks"].flatten(0, 1), like).unflatten(0, examples_and_steps)
        cached = [_frozen_features(batch)] if "features" in batch else []
        loss = self.network.training_loss(
            images, masks, to_batch(batch["guide"], like), self.optimisation.loss, *cached
        )
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[_CRF] = json.dumps(asdict(self.config.crf or CrfConfig()))

    @classmethod
    def _stored_crf(cls, path: Path) -> CrfConfig:
        stored = read_tensors(path.expanduser()).get(_CRF) if path.suffix == ".ckpt" else None
        return validate(CrfConfig, json.loads(stored), "crf") if stored else CrfConfig()


class MattingModule(BaseModule):
    """The network that turns a mask's edge into alpha. No benchmark of masks can test it."""

    roles = ("matting",)

    def training_step(self, batch: dict[str, Tensor]) -> Tensor:
        like = next(self.parameters())
        image, cells, side_colours = (to_batch(batch[name], like) for name in ("image", "cells", "side_colours"))
        maps = self.network(batch["distance"][:, None], cells, side_colours)
        loss = self.optimisation.loss(alpha_of(maps.float(), image), batch["alpha"][:, None])
        self.log("train/loss", loss, prog_bar=True)
        return loss


def module_for(role: str) -> type[BaseModule]:
    return next(module for module in (MotionModule, CrfModule, MattingModule) if role in module.roles)


def _frozen_features(batch: dict[str, Tensor]) -> Tensor | None:
    """The frozen trunk's (B * V, C, h, w) output for each example's V views, if they come from `CachedExamples`."""
    if "features" not in batch:
        return None
    device = batch["features"].device.type
    scale = batch["feature_scale"].to(torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None)
    return (batch["features"].to(scale.dtype) * scale[:, :, None, None]).flatten(0, 1).permute(0, 3, 1, 2)


def _over_ranks(ran: dict[str, str]) -> dict[str, str]:
    """One rank may have fallen back to float32 alone, and another may have had no clip."""
    parts = [ran]
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        parts = [ran] * torch.distributed.get_world_size()
        torch.distributed.all_gather_object(parts, ran)
    return {key: "+".join(sorted({each for part in parts for each in part[key].split("+")} - {"none"})) for key in ran}
