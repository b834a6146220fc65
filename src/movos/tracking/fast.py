"""Our own tracker: the CRF's fast refiner, with a memory bank."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from movos.errors import MovosError
from movos.imaging import expected_iou, resize, sigmoid, to_square
from movos.models import guide
from movos.models.weights import Model, open_model, weights_path
from movos.runtime.program import Buffer, Runner
from movos.runtime.runtime import Runtime
from movos.tracking.tracker import MemoryBank, Prediction, Tracker
from movos.types import ABSENT

# What `FastRefiner.encode` gives: three levels and the keys.
_ENCODED = 4
# A mask that expects a lower IoU of itself is a stray patch. In the memory, it would confirm itself.
_LEAST_CONFIDENCE = 0.6
_SURE, _LEAST_KEPT_AREA = 0.85, 0.75


@dataclass(frozen=True, eq=False)
class Features:
    """`alignments` are those with earlier images, which all objects share."""

    image: np.ndarray
    encoded: Sequence[Buffer]
    colour_bins: np.ndarray
    alignments: list[tuple[np.ndarray, guide.Alignment]] = field(default_factory=list)

    def aligned_with(self, previous: np.ndarray) -> guide.Alignment:
        if not (self.alignments and self.alignments[0][0] is previous):
            self.alignments[:] = [(previous, guide.Alignment.between(self.image, previous))]
        return self.alignments[0][1]


@dataclass(frozen=True, eq=False)
class FastMemory:
    """`mask` is uint8 and soft, at the guide's size.

    Each memory hands on the `snapshots`, latest first, of which the first is `age` frames old.
    """

    image: np.ndarray
    keys: Buffer
    mask: np.ndarray
    snapshots: tuple["FastMemory", ...] = ()
    age: int = 0

    @cached_property
    def colour_counts(self) -> np.ndarray:
        return guide.colour_counts(guide.colour_bins(self.image), self.mask)


class _Inputs(NamedTuple):
    features: Features
    maps: np.ndarray
    references: Sequence[FastMemory]
    recent: Sequence[FastMemory]


class FastTracker(Tracker):
    """Images are stretched to a square of the size that the `weights` name, or of `size`.

    Each token is matched with those of `references` keyframes and of the `recent` latest frames. An object that no
    longer looks like its references fades away. So a fading mask is predicted again, with the latest `snapshots` of
    sure predictions as further references. One is taken every `snapshot_every` frames. Used in every frame, they would
    confirm their own mistakes.
    """

    competes = True

    def __init__(
        self,
        runtime: Runtime,
        weights: str | Model = "refiner",
        size: int | None = None,
        references: int = 1,
        recent: int = 1,
        snapshots: int = 0,
        snapshot_every: int = 5,
    ) -> None:
        model = weights if isinstance(weights, Model) else open_model(weights)
        if model.kind != "fast_refiner":
            raise MovosError(f"tracker.weights is {weights}, which holds a {model.kind} network. Give a fast_refiner.")
        if min(references, recent) < 1 or snapshots < 0:
            raise MovosError("The fast tracker needs at least 1 reference, 1 recent frame and 0 snapshots.")
        self.size = replace(model.inference, size=size or model.inference.size).size  # Checks it, too.
        self.references, self.history, self._weights = references, recent, weights
        self.snapshots, self.snapshot_every = snapshots, snapshot_every
        encoder = model.program(_encode, is_opaque=True)
        self._encode = runtime.load(encoder)
        # Half of the cores for each of two frames is a quarter faster than all cores for one after the other.
        self._encode_side_by_side = runtime.load(encoder, 2) if runtime.uses_openvino else self._encode
        self._decode = runtime.load(model.program(_decode, features=_ENCODED + references + snapshots + recent))

    def weights(self) -> tuple[str, Path]:
        return str(self._weights), weights_path(str(self._weights))

    def encode(self, image: np.ndarray) -> Features:
        return self._features(image, self._encode)

    def encode_ahead(self, image: np.ndarray) -> Features:
        return self._features(image, self._encode_side_by_side)

    def _features(self, image: np.ndarray, encode: Runner) -> Features:
        square = to_square(image, self.size)
        return Features(square, encode(square[None]), guide.colour_bins(square))

    def memorise_mask(self, features: Features, mask: np.ndarray) -> FastMemory:
        return FastMemory(features.image, features.encoded[-1], self._as_guide(mask))

    def memorise_prediction(self, features: Features, prediction: Prediction) -> FastMemory:
        memory, previous = self.memorise_mask(features, sigmoid(prediction.logits)), prediction.state.recent[0]
        if previous.age + 1 >= self.snapshot_every and prediction.predicted_iou >= _SURE:
            return replace(memory, snapshots=(memory, *previous.snapshots)[: self.snapshots])
        return replace(memory, snapshots=previous.snapshots, age=previous.age + 1)

    def predict(self, features: Features, bank: MemoryBank, frame: int) -> list[Prediction]:
        references = [memory.value for memory in bank.references_for(frame)[: self.references]]
        nearest = min(bank.references, key=lambda memory: abs(memory.frame - frame))
        recent = [memory.value for memory in bank.recent or [nearest]]
        prediction = self._predict(self._inputs(features, references, recent))
        if recent[0].snapshots and _is_fading(prediction):
            prediction = self._predict(self._inputs(features, [*references, *recent[0].snapshots], recent))
        return [prediction]

    def guided_by(self, prediction: Prediction, mask: np.ndarray, weight: float) -> np.ndarray:
        """The logits once more, with a bool `mask` of the encoded image as this share of the guide."""
        maps = prediction.state.maps.copy()
        maps[..., 0] = cv2.addWeighted(self._as_guide(mask), weight, maps[..., 0].copy(), 1 - weight, 0)
        return self._predict(prediction.state._replace(maps=maps)).logits

    def _inputs(self, features: Features, references: Sequence[FastMemory], recent: Sequence[FastMemory]) -> _Inputs:
        counts = np.sum([each.colour_counts for each in references], axis=0)
        maps = guide.guide_maps(recent[0].mask, features.aligned_with(recent[0].image), features.colour_bins, counts)
        slots = self.references + self.snapshots
        return _Inputs(features, maps, _filled(references, slots), _filled(recent, self.history))

    def _predict(self, inputs: _Inputs) -> Prediction:
        keys = [each.keys for each in (*inputs.references, *inputs.recent)]
        masks = [np.stack([each.mask for each in memories]) for memories in (inputs.references, inputs.recent)]
        (logits,) = self._decode(*inputs.features.encoded, *keys, inputs.maps[None], *masks)
        confidence = expected_iou(sigmoid(logits)).item()
        logits = logits[0, 0] if confidence >= _LEAST_CONFIDENCE else np.full_like(logits[0, 0], ABSENT)
        return Prediction(logits, confidence, inputs)

    def _as_guide(self, mask: np.ndarray) -> np.ndarray:
        return resize(cv2.convertScaleAbs(mask.astype(np.float32), alpha=255), (self.size // 2,) * 2)


def _is_fading(prediction: Prediction) -> bool:
    expected_area = np.count_nonzero(prediction.state.maps[..., 0] > 127)
    has_shrunk = np.count_nonzero(prediction.logits > 0) < _LEAST_KEPT_AREA * expected_area
    return bool(has_shrunk or prediction.predicted_iou < _SURE)


def _filled(memories: Sequence[FastMemory], count: int) -> list[FastMemory]:
    """Repeats keep the shapes the same, so that one compiled graph serves every frame."""
    return [memories[slot % len(memories)] for slot in range(count)]


def _encode(network: Any, image: Any) -> Any:
    return network.encode(image)


def _decode(network: Any, *inputs: Any) -> Any:
    return network.decode(*inputs)
