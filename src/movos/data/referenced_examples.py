"""Training examples for the CRF's networks: a reference picture of an object, and more pictures of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from movos.data.augmentation import log_uniform, smooth_noise, vary_look
from movos.data.examples import Example, Examples
from movos.flow.warping import pull
from movos.media.pictures import read_picture
from movos.media.resizing import resize_mask

Labelled = tuple[np.ndarray, np.ndarray]


@dataclass
class ReferencedExamples(Examples):
    """Frames of one video, or one still several times, under random affine transforms.

    An example has uint8 `images` (1 + steps, H, W, 3), their `masks`, and a `guide`: a rough mask of the second image.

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
        runs = [[reference], others] if self.consecutive else [[picture] for picture in (reference, *others)]
        mirror = bool(rng.random() < 0.5)
        images, masks = zip(*(view for run in runs for view in self._transformed(run, mirror, rng)), strict=True)
        return {"images": np.stack(images), "masks": np.stack(masks), "guide": _roughened(masks[1], rng)}

    def _from_video(self, rng: np.random.Generator) -> list[Labelled]:
        clip = self.clips[int(rng.integers(len(self.clips)))]
        stems = list(clip.masks)
        places = rng.choice(len(stems), 1 + self.steps, replace=len(stems) <= self.steps)
        if self.consecutive:
            offsets = np.arange(self.steps) * rng.integers(1, 3)
            places[1:] = (rng.integers(max(1, len(stems) - offsets[-1])) + offsets).clip(max=len(stems) - 1)
        images = [read_picture(clip.frames[stems[place]]) for place in places]
        return [(image, clip.truth(stems[place], image.shape)) for image, place in zip(images, places, strict=True)]

    def _from_still(self, rng: np.random.Generator) -> Labelled:
        still = self.stills[int(rng.integers(len(self.stills)))]
        ids = still.object_ids()
        mask = ids == rng.choice(np.unique(ids[ids > 0]) if ids.any() else [1]) if still.has_instances else ids > 0
        image = read_picture(still.image)
        return image, resize_mask(mask, image.shape)

    def _transformed(self, run: Sequence[Labelled], mirror: bool, rng: np.random.Generator) -> list[Labelled]:
        """One random affine transform for all of `run`. It keeps at least half of the object, as the paper asks."""
        canvas, source = np.array(self.shape[::-1]), np.array(run[0][1].shape[::-1])
        first_mask = run[0][1].astype(np.uint8)
        for _ in range(20):
            scale = min(canvas) / min(source) * log_uniform(rng, 0.8, 1.4)
            linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(-15, 15), scale)[:, :2]
            linear = linear @ (np.diag([-1 if mirror else 1, 1]) + rng.uniform(-0.08, 0.08, (2, 2)))
            affine = np.column_stack([linear, canvas / 2 - linear @ (source * rng.uniform(0.35, 0.65, 2))])
            kept = cv2.warpAffine(first_mask, affine, canvas.tolist()).sum()
            if kept >= 0.5 * first_mask.sum() * abs(np.linalg.det(linear)):
                break
        return [
            (
                vary_look(cv2.warpAffine(image, affine, canvas.tolist()), rng),
                cv2.warpAffine(mask.astype(np.uint8) * 255, affine, canvas.tolist()),
            )
            for image, mask in run
        ]


def _roughened(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mask with the CRF's kinds of error: shifted, bent, with holes, and with blobs that are not the object."""
    extent = max(int(np.count_nonzero(mask)) ** 0.5, 8)
    strength = extent * log_uniform(rng, 0.005, 0.06)
    guide = pull(mask, (smooth_noise(rng, 2, mask.shape) + smooth_noise(rng, 10, mask.shape)) * strength)
    blobs = smooth_noise(rng, int(rng.integers(5, 20)), mask.shape, 1)[..., 0]
    return ((guide >= 128) & (blobs > -rng.uniform(1, 3)) | (blobs > rng.uniform(1.4, 3.5))).astype(np.uint8) * 255
