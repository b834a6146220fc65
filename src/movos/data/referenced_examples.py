"""Training examples for the CRF's networks: a reference image of an object, and more images of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from movos.data.augmentation import draw_colour_jitter, log_uniform, smooth_noise
from movos.data.examples import Example, Examples
from movos.flow.fields import warp
from movos.imaging import resize_mask
from movos.io.images import read_image

Labelled = tuple[np.ndarray, np.ndarray]


@dataclass
class ReferencedExamples(Examples):
    """Frames of one video, or one still several times, under random affine transforms.

    An example has uint8 `images` (1 + steps, H, W, 3), their `masks`, and a `guide`: a rough mask of the second image.
    They have a margin, which `training.augmentation` removes as it rotates, shears and mirrors them.

    Args:
        shape: (H, W).
        consecutive: the frames after the reference follow one another, and are not drawn from all over the video.
    """

    shape: Sequence[int]
    steps: int
    consecutive: bool = False

    def __getitem__(self, index: int) -> Example:
        rng = np.random.default_rng([self.seed, index])
        is_video = rng.random() < self.video_share
        reference, *others = self._from_video(rng) if is_video else [self._from_still(rng)] * (1 + self.steps)
        runs = [[reference], others] if self.consecutive else [[each] for each in (reference, *others)]
        is_mirrored = bool(rng.random() < 0.5)
        crops = [crop for run in runs for crop in self._cropped(run, is_mirrored, rng)]
        images, masks, affines = map(np.stack, zip(*crops, strict=True))
        jitter = np.stack([draw_colour_jitter(rng) for _ in images])
        augmentation = {"affine": affines, "shape": np.array(self.shape), "colour_jitter": jitter}
        return {"images": images, "masks": masks, "guide": _roughened(masks[1], rng), **augmentation}

    def _from_video(self, rng: np.random.Generator) -> list[Labelled]:
        clip = self.clips[int(rng.integers(len(self.clips)))]
        stems = list(clip.masks)
        places = rng.choice(len(stems), 1 + self.steps, replace=len(stems) <= self.steps)
        if self.consecutive:
            offsets = np.arange(self.steps) * rng.integers(1, 3)
            places[1:] = (rng.integers(max(1, len(stems) - offsets[-1])) + offsets).clip(max=len(stems) - 1)
        images = [read_image(clip.frames[stems[place]]) for place in places]
        return [
            (image, clip.ground_truth(stems[place], image.shape)) for image, place in zip(images, places, strict=True)
        ]

    def _from_still(self, rng: np.random.Generator) -> Labelled:
        still = self.stills[int(rng.integers(len(self.stills)))]
        ids = still.object_ids()
        mask = ids == rng.choice(np.unique(ids[ids > 0]) if ids.any() else [1]) if still.has_instances else ids > 0
        image = read_image(still.image)
        return image, resize_mask(mask, image.shape)

    def _cropped(
        self, run: Sequence[Labelled], is_mirrored: bool, rng: np.random.Generator
    ) -> list[tuple[np.ndarray, ...]]:
        """Each image and mask of `run` under one random scale and shift, with the affine map that is left to apply."""
        output, source = np.array(self.shape[::-1]), np.array(run[0][1].shape[::-1])
        object_pixels = np.argwhere(run[0][1][::4, ::4])[:, ::-1] * 4
        for _ in range(20):
            scale = min(output) / min(source) * log_uniform(rng, 0.8, 1.4)
            rotation = cv2.getRotationMatrix2D((0, 0), rng.uniform(-15, 15), 1)[:, :2]
            linear = rotation @ (np.diag([-1 if is_mirrored else 1, 1]) + rng.uniform(-0.08, 0.08, (2, 2)))
            centre = source * rng.uniform(0.35, 0.65, 2)
            # The paper asks that at least half of the object stays in the image.
            is_kept = (np.abs(scale * (object_pixels - centre) @ linear.T) < output / 2).all(1)
            if 2 * is_kept.sum() >= len(is_kept):
                break
        # Large enough that no rotation or shear reaches beyond it.
        canvas = (1.1 * output + 0.4 * output[::-1]).astype(int)
        placement = np.column_stack([scale * np.eye(2), canvas / 2 - scale * centre])
        affine = np.column_stack([linear, output / 2 - linear @ canvas / 2]).astype(np.float32)

        def placed(array: np.ndarray) -> np.ndarray:
            return cv2.warpAffine(array, placement, canvas.tolist())

        return [(placed(image), placed(mask.astype(np.uint8) * 255), affine) for image, mask in run]


def _roughened(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mask with the CRF's kinds of error: shifted, bent, with holes, and with blobs that are not the object."""
    extent = max(int(np.count_nonzero(mask)) ** 0.5, 8)
    strength = extent * log_uniform(rng, 0.005, 0.06)
    guide = warp(mask, (smooth_noise(rng, 2, mask.shape) + smooth_noise(rng, 10, mask.shape)) * strength)
    blobs = smooth_noise(rng, int(rng.integers(5, 20)), mask.shape, 1)[..., 0]
    return ((guide >= 128) & (blobs > -rng.uniform(1, 3)) | (blobs > rng.uniform(1.4, 3.5))).astype(np.uint8) * 255
