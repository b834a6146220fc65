"""SAM 2.1's steps on NumPy arrays."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np

from movos.media.logits import sigmoid
from movos.media.resizing import resize
from movos.media.windows import bounding_box
from movos.metrics.measures import region_similarity
from movos.models.hub import hub_file, pretrained_file
from movos.runtime.program import Program, Runner
from movos.runtime.runtime import Runtime
from movos.tracking.settings import TrackerSettings

RECENT_POINTERS = 15
_SAME_OBJECT = 0.75


class Features(NamedTuple):
    detail: np.ndarray
    middle: np.ndarray
    coarse: np.ndarray


@dataclass(frozen=True)
class Memory:
    """How the object looked in frame `index`: by place, and as one vector."""

    index: int
    places: np.ndarray
    pointer: np.ndarray


@dataclass(frozen=True)
class Offers:
    """SAM's three guesses at the object: (3, S/4, S/4) logits, and the IoU that it expects of each."""

    logits: np.ndarray
    quality: np.ndarray
    pointers: np.ndarray
    presence: float

    @classmethod
    def of(cls, logits: np.ndarray, quality: np.ndarray, pointers: np.ndarray, presence: np.ndarray) -> "Offers":
        """From the decoder's outputs, whose fourth pointer stands for no object."""
        return cls(logits, quality, pointers[[0, 1, 2] if presence.item() > 0 else [3, 3, 3]], presence.item())


class Sam:
    """Holds weights only. Pictures are stretched to a square, as SAM was trained."""

    def __init__(self, settings: TrackerSettings, runtime: Runtime) -> None:
        self.settings, self.size, repository = settings, settings.size, settings.repository
        hub_file(repository, "config.json")
        commit = hub_file(repository).parent.name

        @cache
        def whole_model() -> Any:
            from movos.models.sam2 import load_sam2

            return load_sam2(pretrained_file(True, repository).parent, self.size)

        def step(name: str, *arguments: int) -> Runner:
            def build() -> Any:
                from movos.models import sam2

                # The steps share layers, and a runtime moves a step to its device.
                return copy.deepcopy(getattr(sam2, name)(whole_model(), *arguments))

            return runtime.load(Program(build, (name, arguments, repository, commit)))

        self._encode, self._describe, self._memorise = step("Encode"), step("Describe"), step("Memorise")
        self._find, self._match = step("Find", settings.references, settings.recent), step("Find", 1, 0)
        self._redraw = step("Redraw")

    def encode(self, picture: np.ndarray) -> Features:
        return Features(*self._encode(self.fit(picture)[None]))

    def fit(self, array: np.ndarray) -> np.ndarray:
        array = resize(array, tuple(np.minimum(array.shape[:2], self.size)))
        return cv2.resize(array, (self.size, self.size), interpolation=cv2.INTER_CUBIC)

    def reference(self, index: int, features: Features, mask: np.ndarray) -> Memory:
        """The memory of a known bool `mask`, which covers the same window as the features."""
        cover = (self.fit(mask.astype(np.float32)) > 0.5).astype(np.float32)
        offers = Offers.of(*self._describe(*features, cover))
        (places,) = self._memorise(features.coarse, cover, np.zeros(1, np.float32))
        return Memory(index, places, offers.pointers[offers.quality.argmax()])

    def redraw(self, features: Features, logits: np.ndarray) -> np.ndarray:
        """Sharpens rough `logits` over the features' window. They come back unchanged if SAM sees another object."""
        rough = cv2.resize(logits, (self.size // 4,) * 2, interpolation=cv2.INTER_AREA)
        if (box := bounding_box(rough > 0)) is None:
            return logits
        corners = box.reshape(2, 2)[:, ::-1].astype(np.float32, order="C") * (2 / len(rough)) - 1
        (offers,) = self._redraw(*features, rough, corners)
        overlaps = [region_similarity(offer > 0, rough > 0) for offer in offers]
        return offers[np.argmax(overlaps)] if max(overlaps) > _SAME_OBJECT else logits

    def memorise(self, index: int, features: Features, logits: np.ndarray, pointer: np.ndarray, seen: bool) -> Memory:
        cover = sigmoid(cv2.resize(logits, (self.size, self.size)))
        (places,) = self._memorise(features.coarse, cover, np.array([not seen], np.float32))
        return Memory(index, places, pointer)

    def find(self, index: int, features: Features, references: Sequence[Memory], recent: Sequence[Memory]) -> Offers:
        """Both lists have the most useful memory first, and may be longer or shorter than the settings ask for."""
        known = _in_slots(references, self.settings.references)
        places, pointers = (known + _in_slots(recent, count) for count in (self.settings.recent, RECENT_POINTERS))
        return _offers(self._find, index, features, places, pointers)

    def match(self, index: int, features: Features, reference: Memory) -> Offers:
        """`find` from one reference alone, which is quicker."""
        return _offers(self._match, index, features, [reference], [reference])


def _in_slots(memories: Sequence[Memory], count: int) -> list[Memory | None]:
    """Empty slots keep the shapes the same, so that one compiled graph serves every frame."""
    return [*memories[:count], *[None] * (count - len(memories))]


def _offers(
    run: Runner, index: int, features: Features, places: list[Memory | None], pointers: list[Memory | None]
) -> Offers:
    filler = next(filter(None, places))
    is_empty = np.array([memory is None for memory in places + pointers])
    # A pointer makes four tokens.
    bias = np.float32(-1e4) * is_empty.repeat([len(filler.places)] * len(places) + [4] * len(pointers))
    outputs = run(
        *features,
        np.stack([(memory or filler).places for memory in places]),
        np.stack([(memory or filler).pointer for memory in pointers]),
        np.array([abs(index - (memory or filler).index) for memory in pointers], np.float32),
        bias,
    )
    return Offers.of(*outputs)
