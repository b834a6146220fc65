"""Training examples: collaborative sampling for TMO (section III-C), and reference frames for the CRF's networks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from movos.data.augmentation import draw_colour_jitter, log_uniform, roughened, smooth_noise
from movos.data.clips import Clip, Still
from movos.data.flow_cache import FlowCache
from movos.data.views import View, ViewMaker
from movos.errors import MovosError
from movos.files import fingerprint
from movos.flow.fields import flow_to_image
from movos.imaging import resize, resize_mask
from movos.io.images import read_image

Example = dict[str, np.ndarray]


@dataclass
class Examples(ABC):
    """An endless stream of training examples. Each depends on its index and `seed` alone, not on workers or ranks.

    `video_share` is the chance that an example comes from a video and not from a still.
    """

    clips: Sequence[Clip]
    stills: Sequence[Still]
    flows: FlowCache
    seed: int
    video_share: float

    def __post_init__(self) -> None:
        if (self.video_share > 0 and not self.clips) or (self.video_share < 1 and not self.stills):
            missing = "stills" if self.clips else "videos"
            raise MovosError(f"data.examples.video_share={self.video_share} needs {missing}. Choose another data=.")

    def prepare(self, device: str) -> None:  # noqa: B027
        """Fills the caches that the examples read, once, before any worker starts."""

    @abstractmethod
    def __getitem__(self, index: int) -> Example: ...


class Draw(NamedTuple):
    """Names one view: of frame `stem` of clip `item`, or of still `item` if `stem` is None."""

    item: int
    stem: str | None
    variant: int


class ViewedExamples(Examples):
    """Each example is made of a few views. Views that repeat can be cached, with a frozen trunk's features."""

    def __getitem__(self, index: int) -> Example:
        return self.example(index, [self.render(draw) for draw in self.draws(index)])

    @abstractmethod
    def draws(self, index: int) -> list[Draw]: ...

    @abstractmethod
    def render(self, draw: Draw) -> View: ...

    @abstractmethod
    def identify(self, draw: Draw) -> str:
        """A hash of everything that the view depends on."""

    @abstractmethod
    def example(self, index: int, views: Sequence[View]) -> Example: ...

    @cached_property
    def _stills_fingerprint(self) -> str:
        return fingerprint([(still.image, still.mask) for still in self.stills])


@dataclass
class MixedExamples(ViewedExamples):
    """Examples for the motion-as-option network.

    Args:
        motion_drop: the chance that an example's flow is withheld, so that the motion encoder gets the image.
        motion_damage: the chance that flow is replaced by something useless. Above 0, good flow is recoloured too.
        views_per_frame, views_per_still: limits on the variants of each, so that views repeat and can be cached.
    """

    views: ViewMaker
    motion_drop: float = 0.0
    motion_damage: float = 0.0
    views_per_frame: int | None = None
    views_per_still: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("video_share", "motion_drop", "motion_damage"):
            if not 0 <= (chance := getattr(self, name)) <= 1:
                raise MovosError(f"data.examples.{name}={chance} is a chance. Give a number from 0 to 1.")

    def prepare(self, device: str) -> None:
        frames = [(clip, stem) for clip in self.clips for stem in clip.masks]
        self.flows.on(device).fill(frames, must_store=False)

    def draws(self, index: int) -> list[Draw]:
        return [self.draw(index)]

    def draw(self, index: int) -> Draw:
        rng = np.random.default_rng([self.seed, index])
        if rng.random() >= self.video_share:
            return Draw(int(rng.integers(len(self.stills))), None, int(rng.integers(self.views_per_still or 2**31)))
        # The video comes first, so long videos count no more than short ones.
        clip = int(rng.integers(len(self.clips)))
        stems = list(self.clips[clip].masks)
        return Draw(clip, stems[rng.integers(len(stems))], int(rng.integers(self.views_per_frame or 2**31)))

    def render(self, draw: Draw) -> View:
        if draw.stem is None:
            rng = np.random.default_rng([self.seed, draw.item, draw.variant])
            return self.views.of_still(self.stills[draw.item], self.stills, self.flows.estimator, rng)
        clip = self.clips[draw.item]
        rng = np.random.default_rng([self.seed, draw.variant, *f"{clip.name}/{draw.stem}".encode()])
        image = read_image(clip.frames[draw.stem])
        return self.views.of_frame(
            image, self.flows.image(clip, draw.stem), clip.ground_truth(draw.stem, image.shape), rng
        )

    def identify(self, draw: Draw) -> str:
        settings = type(self.views).__name__, asdict(self.views), self.flows.estimator.describe(), self.seed
        if draw.stem is None:
            return fingerprint(settings, self._stills_fingerprint, draw)
        clip = self.clips[draw.item]
        mask = clip.masks[draw.stem], getattr(clip.mask_reader, "reading", None)
        return fingerprint(settings, clip.fingerprint, mask, draw.stem, draw.variant)

    def example(self, index: int, views: Sequence[View]) -> Example:
        """Decides what the motion encoder gets. `motion_valid` is the paper's motion validity index."""
        (view,), rng = views, np.random.default_rng([self.seed, index, 1])
        chance, flow = rng.random(), view.flow
        valid = flow is not None and chance >= self.motion_drop
        informative = valid and chance >= self.motion_drop + self.motion_damage
        if flow is None or not valid:
            flow = np.zeros_like(view.image)
        elif self.motion_damage:
            flow = turn_hues(flow, rng) if informative else bad_flow_image(flow.shape, rng)
        # Without motion, nothing tells a distractor from the main object, so neither answer is penalised there.
        ignored = np.zeros_like(view.mask) if informative else view.distractors
        example = {"image": view.image, "flow": flow, "mask": view.mask, "ignored": ignored}
        example |= {"motion_valid": np.array(valid), **view.augmentation}
        return {name: np.array(array) for name, array in example.items()}


def bad_flow_image(size: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """No motion at all, a noisy field of any grain, or plain noise."""
    kind = rng.random()
    if kind < 0.35:
        return np.full((*size[:2], 3), 255, np.uint8)
    if kind < 0.85:
        field = smooth_noise(rng, round(log_uniform(rng, 3, size[0])), size)
        return flow_to_image(field, least_peak=float(np.abs(field).max()) * rng.uniform(1, 3))
    side = round(size[0] * log_uniform(rng, 0.25, 2))
    return resize(rng.integers(0, 256, (side, side, 3), np.uint8), size)


def turn_hues(flow: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same motion in another direction and at another strength, near enough."""
    strength = log_uniform(rng, 0.6, 1.5)
    return cv2.transform(flow, np.column_stack([strength * rng.permutation(np.eye(3)), [255 * (1 - strength)] * 3]))


Labelled = tuple[np.ndarray, np.ndarray]


@dataclass
class ReferencedExamples(Examples):
    """Frames of one video, or one still several times, under random affine transforms to `shape` = (H, W).

    An example has uint8 `images` (1 + steps, h, w, 3), their `masks`, and a `guide`: a rough mask of the second image.
    They have a margin, which `training.augmentation` removes as it rotates, shears and mirrors them. The frames after
    the reference are `consecutive`, or else drawn from all over the video.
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
        return {"images": images, "masks": masks, "guide": roughened(masks[1], rng), **augmentation}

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
