"""From frames and their flow to foreground logits."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import cv2
import numpy as np

from movos.inference.model import Model
from movos.inference.recipe import check_protocol
from movos.inference.selection import choose
from movos.inference.zoom import crop, zoom_window
from movos.media.logits import mean_of_probabilities, sigmoid, to_frame
from movos.media.resizing import resize
from movos.media.segmentation import Segmentation
from movos.parallel import in_batches, ordered_map
from movos.runtime.program import Program, Runner
from movos.runtime.runtime import Runtime


class Shot(NamedTuple):
    """A frame and its flow picture, which is None where there is no motion to be had."""

    image: np.ndarray
    flow: np.ndarray | None


@dataclass(frozen=True)
class Augmentation:
    """Test-time augmentation. Probabilities are averaged over `sizes`, or the recipe's size, and over flips."""

    sizes: Sequence[int] = ()
    flip: bool = False


class Predictor:
    def __init__(
        self, model: Model, runtime: Runtime, protocol: str = "selection", augmentation: Augmentation | None = None
    ) -> None:
        self.model, self.runtime, self.recipe = model, runtime, model.recipe
        self.protocol = check_protocol(protocol)
        self.augmentation = augmentation or Augmentation()
        self._runners: dict[tuple[str, int], Runner] = {}
        self._loading = threading.Lock()

    @property
    def needs_flow(self) -> bool:
        return self.protocol != "image"

    def stream(self, shots: Iterable[Shot], read_ahead: bool = True) -> Iterator[Segmentation]:
        """One video's frames. Without `read_ahead`, which is faster, each comes out as soon as it has come in."""
        workers, batch_size = (self.runtime.workers, self.runtime.batch_size) if read_ahead else (1, 1)
        return chain.from_iterable(ordered_map(partial(self._predict, workers), in_batches(shots, batch_size), workers))

    def _predict(self, workers: int, shots: Sequence[Shot]) -> list[Segmentation]:
        recipe = self.recipe
        wide = self._look(shots, self.augmentation.sizes or [recipe.size], workers)
        zooms = [
            (each.logits, window, Shot(each.image[window], crop(shot.flow, window, each.image.shape)))
            for shot, each in zip(shots, wide, strict=True)
            if (window := zoom_window(each.logits, recipe))
        ]
        close = self._look([shot for *_, shot in zooms], [recipe.zoom_size], workers)
        for (logits, window, _), each in zip(zooms, close, strict=True):
            logits[window] += recipe.zoom_weight * (each.logits - logits[window])
        return wide

    def _look(self, shots: Sequence[Shot], sizes: Sequence[int], workers: int) -> list[Segmentation]:
        """Views of one shape go through the network together."""
        batches = defaultdict(list)
        for index, (image, flow) in enumerate(shots):
            for size in sizes:
                still = self._input(image, image.shape, size)
                motion = still if flow is None else self._input(flow, image.shape, size)
                for step in (1, -1) if self.augmentation.flip else (1,):
                    protocol = "image" if flow is None else self.protocol
                    batches[protocol, still.shape].append((index, step, still[:, ::step], motion[:, ::step]))
        outputs: list[list[np.ndarray]] = [[] for _ in shots]
        choices: dict[int, dict[str, Any]] = {}
        for (protocol, _), views in batches.items():
            indices, steps, stills, motions = zip(*views, strict=True)
            candidates = self._runner(protocol, workers)(np.stack(stills), np.stack(motions))
            for index, step, *own in zip(indices, steps, *candidates, strict=True):
                logits, choice = self._select(own)
                outputs[index].append(to_frame(logits[..., ::step], shots[index].image.shape))
                choices.setdefault(index, choice)
        return [
            Segmentation(image, mean_of_probabilities(outputs[index]), flow=flow, **choices[index])
            for index, (image, flow) in enumerate(shots)
        ]

    def _select(self, candidates: Sequence[np.ndarray]) -> tuple[np.ndarray, dict[str, Any]]:
        """The logits, and the fields of `Segmentation` that tell how they were chosen."""
        if len(candidates) == 1:
            return candidates[0], {}
        from_flow, from_image = (sigmoid(logits[None]) for logits in candidates)
        flow, image, took_flow = (value.item() for value in choose(from_flow, from_image, self.recipe))
        choice = {"confidence": {"flow": flow, "image": image}, "selected": "flow" if took_flow else "image"}
        return candidates[0 if took_flow else 1], choice

    def _input(self, picture: np.ndarray, frame: tuple[int, ...], size: int) -> np.ndarray:
        shape = self.recipe.input_shape(frame, size)
        if self.recipe.keep_aspect:
            return resize(picture, shape)
        # As the official code does it: bicubic, with no antialiasing and no clipping.
        return cv2.resize(picture.astype(np.float32), shape, interpolation=cv2.INTER_CUBIC)

    def _runner(self, protocol: str, workers: int) -> Runner:
        def build() -> Any:
            from movos.models.folding import folded
            from movos.models.protocols import UnderProtocol

            return UnderProtocol(folded(self.model.build()), protocol)  # type: ignore[arg-type]

        with self._loading:
            if (protocol, workers) not in self._runners:
                identity = self.model.identity and (self.model.identity, protocol)
                self._runners[protocol, workers] = self.runtime.load(Program(build, identity), workers)
            return self._runners[protocol, workers]
