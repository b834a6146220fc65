"""SAM 2.1 as a tracker."""

import copy
import math
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from movos.errors import MovosError
from movos.imaging import bounding_box, resize, sigmoid, to_square
from movos.metrics.measures import region_similarity
from movos.models.hub import hub_file, pretrained_file
from movos.runtime.program import Buffer, Program, Runner
from movos.runtime.runtime import Runtime
from movos.tracking.tracker import Memory, MemoryBank, Prediction, Tracker
from movos.types import ABSENT

REPOSITORY = "facebook/sam2.1-hiera-tiny"
# The IoU from which SAM's mask counts as a sharper form of the rough one, and not as another object.
_SAME_OBJECT = 0.75
_TOKENS_PER_POINTER = 4
# One of several subjects in a mask needs this share of it.
_LEAST_SUBJECT, _MOST_SUBJECTS = 0.05, 6
# The prompt decoder's labels, and how many points one compiled graph takes.
_BACKGROUND, _OBJECT, _TOP_LEFT, _BOTTOM_RIGHT, _END = range(5)
_POINT_SLOTS = 16


class Features(NamedTuple):
    stride4: Buffer
    stride8: Buffer
    stride16: Buffer


class Sam2Memory(NamedTuple):
    """The memory encoder's (N, 64) features, and the (256,) object pointer."""

    features: Buffer
    pointer: np.ndarray


class Sam2Tracker(Tracker):
    """Images are stretched to a square of side `size`, as SAM was trained. `repository` is on the Hugging Face hub.

    It attends to as many as `references` prompted frames and `recent` latest ones. Each of those costs time.
    A frame whose mask has less than `least_confidence` stays out of the memory. An absent object's has 0.
    """

    # Of the older frames, SAM attends to the object pointers alone.
    history = 15

    def __init__(
        self,
        runtime: Runtime,
        size: int,
        references: int,
        recent: int,
        repository: str = REPOSITORY,
        least_confidence: float = 0.0,
    ) -> None:
        if size < 128 or size % 32:
            raise MovosError(f"SAM 2.1 cannot run at {size} pixels. Use a multiple of 32, from 128.")
        if references < 1 or not 0 <= recent <= 6:
            raise MovosError("SAM 2.1 attends to 1 reference or more, and to 0 to 6 recent frames.")
        self.size, self.references, self.recent, self.repository = size, references, recent, repository
        self.least_confidence = least_confidence
        hub_file(repository, "config.json")
        commit = hub_file(repository).parent.name

        @cache
        def whole_model() -> Any:
            from movos.models.sam2 import load_sam2

            return load_sam2(pretrained_file(True, repository).parent, size)

        def load(step: str, *arguments: int, is_opaque: bool = False) -> Runner:
            def build() -> Any:
                from movos.models import sam2

                # The steps share layers, and a runtime moves a step to its device.
                return copy.deepcopy(getattr(sam2, step)(whole_model(), *arguments))

            return runtime.load(Program(build, (step, arguments, repository, commit), is_opaque))

        self._encode_image = load("ImageEncoder", is_opaque=True)
        self._encode_memory = load("MemoryEncoder", is_opaque=True)
        self._decode_mask_prompt = load("MaskPromptDecoder")
        self._decode_prompt = load("PromptDecoder")
        self._decode_from_memory = load("MemoryDecoder", references, recent)
        self._decode_from_one_memory = load("MemoryDecoder", 1, 0)

    def weights(self) -> tuple[str, Path]:
        return self.repository, pretrained_file(True, self.repository)

    def encode(self, image: np.ndarray) -> Features:
        return Features(*self._encode_image(to_square(image, self.size)[None]))

    def memorise_mask(self, features: Features, mask: np.ndarray) -> Sam2Memory:
        square = (to_square(mask.astype(np.float32), self.size) > 0.5).astype(np.float32)
        _, predicted_ious, pointers, object_score = self._decode_mask_prompt(*features, square)
        (memory,) = self._encode_memory(features.stride16, square, np.zeros(1, np.float32))
        return Sam2Memory(memory, pointers[predicted_ious.argmax() if object_score.item() > 0 else -1])

    def memorise_prediction(self, features: Features, prediction: Prediction) -> Sam2Memory | None:
        if max(prediction.predicted_iou, 0) < self.least_confidence:
            return None
        pointer, is_visible = prediction.state
        soft_mask = sigmoid(cv2.resize(prediction.logits, (self.size, self.size)))
        (memory,) = self._encode_memory(features.stride16, soft_mask, np.array([not is_visible], np.float32))
        return Sam2Memory(memory, pointer)

    def predict(self, features: Features, bank: MemoryBank, frame: int) -> list[Prediction]:
        if bank.recent.maxlen == 0 and len(bank.references) == 1:
            # Keyframe selection predicts from one memory, for which a graph with no padding is quicker.
            decode, slots = self._decode_from_one_memory, _in_slots(bank.references, 1)
            pointer_slots = slots
        else:
            references, recent = _in_slots(bank.references_for(frame), self.references), list(bank.recent)
            decode, slots = self._decode_from_memory, references + _in_slots(recent, self.recent)
            pointer_slots = references + _in_slots(recent, self.history)

        # Empty slots hold a copy of the main reference, which the attention bias then shuts out.
        filler = bank.references[0]
        is_empty = np.array([memory is None for memory in slots + pointer_slots])
        tokens = [(self.size // 16) ** 2] * len(slots) + [_TOKENS_PER_POINTER] * len(pointer_slots)
        bias = np.float32(-1e4) * is_empty.repeat(tokens)
        memories = [(memory or filler).value.features for memory in slots]
        pointers = np.stack([(memory or filler).value.pointer for memory in pointer_slots])
        ages = np.array([abs(frame - (memory or filler).frame) for memory in pointer_slots], np.float32)

        masks, predicted_ious, new_pointers, object_score = decode(*features, pointers, ages, bias, *memories)
        if object_score.item() <= 0:
            return [Prediction(np.full_like(masks[0], ABSENT), 0.0, (new_pointers[-1], False))]
        return [Prediction(masks[each], predicted_ious[each], (new_pointers[each], True)) for each in range(len(masks))]

    def refine(self, features: Features, logits: np.ndarray) -> np.ndarray:
        """Prompts SAM with the rough mask and its box. The logits come back unchanged if SAM takes another object."""
        rough = cv2.resize(logits, (self.size // 4,) * 2, interpolation=cv2.INTER_AREA)
        if (box := bounding_box(rough > 0)) is None:
            return logits
        _, *masks = (
            each.logits for each in self.decode(features, box=box.reshape(2, 2)[:, ::-1] / len(rough), rough=rough)
        )
        overlaps = [region_similarity(mask > 0, rough > 0) for mask in masks]
        return masks[np.argmax(overlaps)] if max(overlaps) > _SAME_OBJECT else logits

    def separate(self, features: Features, logits: np.ndarray) -> list[np.ndarray]:
        """Clicks on what is left of the mask. SAM's largest answer is the whole subject, whatever IoU it predicts."""
        rough = cv2.resize(logits, (self.size // 4,) * 2, interpolation=cv2.INTER_AREA) > 0
        taken, subjects = np.zeros_like(rough), list[np.ndarray]()
        while len(subjects) < _MOST_SUBJECTS and (left := rough & ~taken).sum() > _LEAST_SUBJECT * rough.sum():
            depths = cv2.distanceTransform(np.pad(left, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
            click = (np.array(np.unravel_index(depths.argmax(), depths.shape))[::-1] + 0.5) / len(rough)
            offers = [each.logits for each in self.decode(features, [click])]
            offers = [each for each in offers if (each[rough] > 0).sum() > (each > 0).sum() / 2]
            subject = max(offers, key=lambda each: (each > 0).sum(), default=np.zeros(rough.shape))
            mask = subject > 0
            if (mask & left).sum() < _LEAST_SUBJECT * rough.sum() or (mask & taken).sum() > mask.sum() / 4:
                break
            subjects.append(subject)
            taken |= mask
        if (rough & taken).sum() <= _SAME_OBJECT * rough.sum():
            return [self.refine(features, logits)]
        # What no click has taken, such as a strap, goes to the nearest subject.
        nearest = np.argmin([cv2.distanceTransform((each <= 0).view(np.uint8), cv2.DIST_L2, 3) for each in subjects], 0)
        masks = [(subject > 0) | (rough & ~taken & (nearest == place)) for place, subject in enumerate(subjects)]
        return [self.refine(features, np.where(each, -ABSENT, ABSENT) / 2) for each in masks]

    def decode(
        self,
        features: Features,
        points: Iterable[np.ndarray] = (),
        exclude: Iterable[np.ndarray] = (),
        box: Iterable[np.ndarray] = (),
        rough: np.ndarray | None = None,
    ) -> list[Prediction]:
        """SAM's single mask and its three others, for a prompt in the encoded image.

        Points, and the `box`'s two corners, are (x, y) from 0 to 1. `rough` is logits at any resolution.
        """
        labelled = [(point, _OBJECT) for point in points] + [(point, _BACKGROUND) for point in exclude]
        labelled += [*zip(box, (_TOP_LEFT, _BOTTOM_RIGHT), strict=False), (np.zeros(2), _END)]
        slots = _POINT_SLOTS * math.ceil(len(labelled) / _POINT_SLOTS)
        places, labels = np.zeros((slots, 2), np.float32), np.zeros((slots, 5), np.float32)
        for slot, (point, label) in enumerate(labelled):
            places[slot], labels[slot, label] = 2 * point - 1, 1
        shape = (self.size // 4,) * 2
        logits = np.zeros(shape, np.float32) if rough is None else resize(rough, shape)
        masks, predicted_ious = self._decode_prompt(*features, places, labels, logits)
        return [Prediction(mask, float(iou)) for mask, iou in zip(masks, predicted_ious, strict=True)]


def _in_slots(memories: Sequence[Memory], count: int) -> list[Memory | None]:
    """Empty slots keep the shapes the same, so that one compiled graph serves every frame."""
    return [*memories[:count], *[None] * (count - len(memories))]
