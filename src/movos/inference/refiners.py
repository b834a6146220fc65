"""RGMP and SAM 2.1 as the CRF's refiner. The networks hold weights only: the `Referenced` classes hold one video."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from movos.crf.refiner import Refine
from movos.inference.recipe import Recipe
from movos.models.conversion import fitted_shape, mean_of_probabilities, to_frame, to_input
from movos.models.layers import Normalise
from movos.models.placement import choose_dtype, inference_copy
from movos.models.rgmp import Rgmp
from movos.models.sam2 import load_sam2


def _mask_input(mask: np.ndarray, shape: Sequence[int], like: Tensor) -> Tensor:
    return to_input(mask.astype(np.uint8) * 255, shape, like)


class RgmpRefiner:
    def __init__(self, network: Rgmp, recipe: Recipe, device: torch.device, precision: str) -> None:
        self.network = inference_copy(network, device, precision)
        self.sizes = [round(scale * recipe.size) for scale in recipe.scales]

    def with_reference(self, image: np.ndarray, mask: np.ndarray) -> "ReferencedRgmp":
        return ReferencedRgmp(self.network, [fitted_shape(image.shape, size, 32) for size in self.sizes], image, mask)


class ReferencedRgmp:
    @torch.inference_mode()
    def __init__(self, network: Rgmp, shapes: Sequence[Sequence[int]], image: np.ndarray, mask: np.ndarray) -> None:
        self.network, self.shapes = network, shapes
        self.references = [network.encode_reference(*self._inputs(image, mask, shape)) for shape in shapes]

    def for_frame(self, image: np.ndarray) -> Refine:
        return partial(self._refine, image)

    @torch.inference_mode()
    def _refine(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        scales = zip(self.references, self.shapes, strict=True)
        outputs = [self.network(reference, *self._inputs(image, mask, shape)) for reference, shape in scales]
        return mean_of_probabilities([to_frame(logits, image.shape) for logits in outputs])

    def _inputs(self, image: np.ndarray, mask: np.ndarray, shape: Sequence[int]) -> tuple[Tensor, Tensor]:
        like = next(self.network.parameters())
        return to_input(image, shape, like), _mask_input(mask, shape, like)


class Sam2Refiner:
    """SAM 2.1 offers three masks for each frame, and the CRF's current mask has a say in which one is taken.

    Args:
        agreement: what a mask's IoU with the CRF's counts for, beside the IoU that SAM predicts for it.
        memories: how many recent frames SAM attends to, beside the reference. Each costs time.
    """

    def __init__(self, device: torch.device, precision: str, size: int, agreement: float, memories: int) -> None:
        self.model = load_sam2(size, device, choose_dtype(device, precision))
        self.like = next(self.model.parameters())
        self.normalise = Normalise().to(self.like)
        self.shape, self.agreement, self.memories = (size, size), agreement, memories

    def with_reference(self, image: np.ndarray, mask: np.ndarray) -> "ReferencedSam2":
        return ReferencedSam2(self, image, mask)


class ReferencedSam2:
    def __init__(self, sam: Sam2Refiner, image: np.ndarray, mask: np.ndarray) -> None:
        from transformers import Sam2VideoInferenceSession

        self.sam, self.count = sam, 0
        places = dict.fromkeys(("inference_device", "inference_state_device", "video_storage_device"), sam.like.device)
        self.session = Sam2VideoInferenceSession(dtype=sam.like.dtype, **places)
        self.session.add_mask_inputs(self.session.obj_id_to_idx(1), 0, _mask_input(mask, sam.shape, sam.like))
        self.session.obj_with_new_inputs = [1]
        self._advance(image)

    def for_frame(self, image: np.ndarray) -> Refine:
        offers: list[Tensor] = []

        def refine(mask: np.ndarray) -> np.ndarray:
            if not offers:
                offers.extend(self._offers(image, mask))
            masks, quality, presence = offers
            best = masks.flatten(0, 2)[self._merit(masks, quality, mask).argmax()]
            return to_frame(best if presence > 0 else torch.full_like(best, -10), image.shape)

        return refine

    def _merit(self, masks: Tensor, quality: Tensor, mask: np.ndarray) -> Tensor:
        offered, current = masks > 0, _mask_input(mask, masks.shape[-2:], masks) > 0.5
        iou = (offered & current).sum((-2, -1)) / (offered | current).sum((-2, -1)).clamp(min=1)
        return quality.float() + self.sam.agreement * iou

    def _offers(self, image: np.ndarray, mask: np.ndarray) -> list[Tensor]:
        offers: list[Tensor] = []

        def rank(_decoder: Any, _inputs: Any, output: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            masks, quality, tokens, presence = output
            offers.extend([masks, quality, presence])
            return masks, self._merit(masks, quality, mask), tokens, presence

        # transformers keeps only the mask that it ranks first, and remembers that one.
        with self.sam.model.mask_decoder.register_forward_hook(rank):
            self._advance(image)
        return offers

    def _advance(self, image: np.ndarray) -> None:
        sam, index = self.sam, self.count
        sam.model(self.session, index, sam.normalise(to_input(image, sam.shape, sam.like))[0])
        self.count += 1
        # Left alone, the session would keep every frame and every memory.
        self.session.processed_frames.pop(index)
        self.session.frames_tracked_per_obj[0].pop(index, None)
        self.session.output_dict_per_obj[0]["non_cond_frame_outputs"].pop(index - sam.memories, None)
