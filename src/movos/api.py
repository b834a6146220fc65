"""The Python API."""

import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from movos.config import PRESETS, MethodConfig, compose
from movos.errors import MovosError
from movos.io.frame_store import FrameStore
from movos.io.given_mask import MaskLike, marked_frame, read_given_mask
from movos.io.sources import open_source
from movos.io.times import Time, part_of
from movos.methods.matting import Matting
from movos.models.weights import weights_path
from movos.pipeline import Pipeline, check_method, load_model
from movos.tracking.drawing import Drawer
from movos.tracking.passes import Tracking
from movos.tracking.timeline import Timeline
from movos.types import Prompt, SegmentedFrame, Source

Video = str | os.PathLike[str] | Iterable[Any] | Source


class Segmenter:
    """Segments videos. It loads its networks once, and threads may share it.

    Args:
        preset: `fast` tracks with our own network, and `best` with SAM 2.1. By default `fast`, and `best` for prompts.
        weights: your own weights or an authors' checkpoint. Under `fast`, they segment each frame by itself.
        device: such as `cpu` or `cuda:1`. By default, a GPU if there is one.
        protocol: one of TMO's six test protocols.
        flow: a flow estimator, instead of the one that the weights were trained with.
        precision: `float32`, `bfloat16` or `int8`. By default, the fastest that the hardware has.
        crf: `unary`, `pairwise` or `higher_order`. It refines the preset's masks, or propagates a given mask.
        engine: `torch` runs the networks in plain PyTorch, and compiles nothing.
        overrides: any options of a method, as `movos eval` takes them, such as `["tta=flip", "inference.size=256"]`.
        config_dir: a folder with your own choices for the config groups.
        objects: with no prompt, the `main` object is found, or `all` that move. Prompts then correct those.

    Example:
        >>> for frame in Segmenter("best").segment("clip.mp4"):
        ...     print(frame.index, frame.mask.sum())
    """

    def __init__(
        self,
        preset: str | None = None,
        weights: str | Path | None = None,
        device: str = "auto",
        protocol: str = "selection",
        flow: str | None = None,
        precision: str = "auto",
        crf: str | None = None,
        engine: str = "auto",
        overrides: Sequence[str] = (),
        config_dir: str | Path | None = None,
        objects: str = "main",
    ) -> None:
        if objects not in {"main", "all"}:
            raise MovosError(f"Unknown objects {objects!r}. Choose main or all.")
        if preset is not None and preset not in PRESETS:
            raise MovosError(f"Unknown preset {preset!r}. Choose from {', '.join(PRESETS)}, or give weights=FILE.")
        # Absolute, since the networks are loaded later, and perhaps in another process.
        weights = weights and weights_path(weights)
        self._config_dir = Path(config_dir).expanduser().absolute() if config_dir else None
        overrides = overrides.split() if isinstance(overrides, str) else list(overrides)
        options = device, protocol, flow, precision, crf, engine, overrides, self._config_dir, objects
        self._arguments, self._finds_all = (preset, weights, *options), objects == "all"
        if self._config_dir and not self._config_dir.is_dir():
            raise MovosError(f"There is no config folder at {self._config_dir}. Check the path.")

        self._device, self._preset = str(device), preset
        self._matting = Matting(device=self._device, engine=engine)
        self._base = MethodConfig(str(weights or "fast"), precision=precision, engine=engine)
        choices = {"protocol": None if protocol == "selection" else protocol, "crf": crf}
        self._overrides = [f"{group}={name}" for group, name in choices.items() if name] + overrides
        # If `flow` names the weights' own estimator, their settings of it hold, unless one of them is overridden.
        keys = {each: each.lstrip("+") for each in overrides}
        of_weights = [each for each, key in keys.items() if key.startswith(("weights", "network", "backbone"))]
        is_tuned = any(key.startswith("flow.") for key in keys.values())
        if flow and (is_tuned or flow != load_model(compose(of_weights, self._config_dir, self._base)).flow.name):
            self._overrides.insert(0, f"flow={flow}")

        # A network of the user's own shows what it does by itself, as in `movos eval`.
        self._is_tracked = preset == "best" or self._finds_all or not (weights or of_weights)
        # One pipeline is built now, so that bad options fail early. With no preset, the two have different trackers.
        is_for_prompts = not (preset and self._is_tracked) and any(key.startswith("tracker.") for key in keys.values())
        _ = self._prompted if is_for_prompts and not self._finds_all else self._automatic

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process loads the networks for itself."""
        return type(self), self._arguments

    def segment(
        self,
        source: Video,
        mask: MaskLike | None = None,
        mask_frame: int | None = None,
        start: Time | None = None,
        end: Time | None = None,
    ) -> Iterator[SegmentedFrame]:
        """Segments a video in one pass.

        Args:
            source: a video file, a folder of frames, an image, or an iterable of (H, W, 3) uint8 RGB arrays.
            mask: a file or an (H, W) array that marks the objects to track. Without it, the main object is found.
            mask_frame: the marked frame's index. By default, the frame that the file is named after, or the first.
            start, end: only this part, in seconds or as text such as "1:15.5". Frames keep their numbers.

        Returns:
            One result for each frame, in order.
        """
        source, prompts = part_of(open_source(source), start, end), []
        if mask is not None:
            if mask_frame is None:
                mask_frame = marked_frame(Path(mask), source) if isinstance(mask, str | os.PathLike) else source.first
            prompts = read_given_mask(mask).prompts(operator.index(mask_frame))
        elif mask_frame is not None:
            raise MovosError("A mask's frame was named, but no mask. Give the mask too.")
        timeline = self._timeline(FrameStore(source))
        timeline.extend(prompts)
        return timeline.propagate(keep=False)

    def open(self, source: Video, start: Time | None = None, end: Time | None = None) -> Timeline:
        """A timeline of the video, which takes prompts on any frames, and can be propagated again and again."""
        source = part_of(open_source(source), start, end)
        return self._timeline(FrameStore(source, keeps_all=source.frames_from is None))

    def _timeline(self, frames: FrameStore) -> Timeline:
        timeline = Timeline(frames, _EitherPipeline(self), self._matting)
        timeline.is_automatic = self._finds_all
        return timeline

    @cached_property
    def _automatic(self) -> Pipeline:
        preset = PRESETS[self._preset or "fast"]
        tracker = preset.all_objects if self._finds_all else preset.automatic if self._is_tracked else "none"
        return Pipeline(self._compose(f"tracker={tracker}"), self._device)

    @cached_property
    def _prompted(self) -> Pipeline:
        """Prompts go to the tracker, unless a CRF is chosen, or the weights are of one of the CRF's networks."""
        config = self._compose(f"tracker={PRESETS[self._preset or 'best'].prompted}")
        if (model := load_model(config)).role != "motion":
            config = self._compose("crf=higher_order")
        elif config.crf:
            config = replace(self._compose(), weights=config.crf.embedding, network=None, backbone=None)
            model = load_model(config)
        check_method(config, model.role)
        return Pipeline(config, self._device, model)

    def _compose(self, *defaults: str) -> MethodConfig:
        return compose([*defaults, *self._overrides], self._config_dir, self._base)


@dataclass(frozen=True)
class _EitherPipeline:
    """A segmenter as a timeline's `Method`. It has one pipeline for prompts, and another for none."""

    segmenter: Segmenter

    @property
    def drawer(self) -> Drawer:
        return self.segmenter._prompted.drawer

    @property
    def for_prompts(self) -> Tracking:
        return self.segmenter._prompted.for_prompts

    def find_main_object(self, store: FrameStore) -> Iterator[SegmentedFrame]:
        return self.segmenter._automatic.find_main_object(store)

    def refined(
        self, results: Iterator[SegmentedFrame], prompts: Sequence[Prompt], first: int
    ) -> Iterator[SegmentedFrame]:
        return self.segmenter._prompted.refined(results, prompts, first)
