"""Training examples for the fast refiner: one object of a scene, tracked through its views."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from movos.data.augmentation import roughened, smooth_noise
from movos.data.examples import Draw, Example, ViewedExamples
from movos.data.scenes import MOST_OBJECTS, VIEWS, scene_of_clip, scene_of_still
from movos.data.segments import SamSegments
from movos.data.views import View
from movos.files import fingerprint
from movos.flow.fields import warp

# An example's four frames among a still's views, of which the first is far from the others. Near steps are commonest.
_ORDERS = [(0, 1, 2, 1), (0, 2, 1, 2)] * 3 + [(0, 0, 1, 2), (0, 0, 2, 1), (1, 1, 2, 0), (2, 2, 1, 0)]
_LEAST_PIXELS = 300


@dataclass
class SceneExamples(ViewedExamples):
    """A reference, a frame with a rough mask as its `guide`, and two frames to predict.

    Args:
        size: the side of the square views.
        still_scenes, scenes_per_clip: how many scenes there are, so that their views repeat and can be cached.
        labelled_stills: so many of the stills also get SAM's segments as objects.
        absent_share: the chance that the frames to predict are of another scene, so that their masks are empty.
    """

    size: int
    still_scenes: int
    scenes_per_clip: int
    labelled_stills: int = 0
    absent_share: float = 0.1

    def prepare(self, device: str) -> None:
        self._segments.fill([self.stills[index] for index in self._chosen_stills[: self.labelled_stills]], device)

    def draws(self, index: int) -> list[Draw]:
        """A draw's `stem` is the number of a clip's scene, and its `variant` that of the view."""
        rng = np.random.default_rng([self.seed, index])
        draws = self._frames(rng)
        if rng.random() < self.absent_share:
            # The object was lost some time ago, or else a cut comes after the second frame.
            kept = int(rng.integers(1, 3))
            draws[kept:] = self._frames(rng)[kept:]
        return draws

    def _frames(self, rng: np.random.Generator) -> list[Draw]:
        if rng.random() >= self.video_share:
            still = int(rng.integers(len(self._chosen_stills)))
            return [Draw(still, None, view) for view in _ORDERS[rng.integers(len(_ORDERS))]]
        clip, scenes = int(rng.integers(len(self.clips))), rng.integers(self.scenes_per_clip, size=2)
        run = [Draw(clip, str(scenes[0]), view) for view in range(VIEWS)][:: rng.choice([1, -1])]
        return [run[0] if rng.random() < 0.25 else Draw(clip, str(scenes[1]), int(rng.integers(VIEWS))), *run]

    def render(self, draw: Draw) -> View:
        if draw.stem is not None:
            rng = np.random.default_rng([self.seed, *f"{self.clips[draw.item].name}/{draw.stem}".encode()])
            return scene_of_clip(self.clips[draw.item], self.stills, self.size, rng)[draw.variant]
        still, rng = self.stills[self._chosen_stills[draw.item]], np.random.default_rng([self.seed, draw.item, 2])
        segments = self._segments[still] if draw.item < self.labelled_stills else []
        return scene_of_still(still, segments, self.stills, self.size, rng)[draw.variant]

    def identify(self, draw: Draw) -> str:
        settings = type(self).__name__, self.size, self.seed, self._stills_fingerprint
        if draw.stem is None:
            return fingerprint(settings, draw, draw.item < self.labelled_stills)
        return fingerprint(settings, self._clip_fingerprints[draw.item], draw.stem, draw.variant)

    def example(self, index: int, views: Sequence[View]) -> Example:
        rng, draws = np.random.default_rng([self.seed, index, 1]), self.draws(index)
        objects = [np.unpackbits(view.mask[None], axis=0, bitorder="little") > 0 for view in views]
        # Two scenes of one clip share its object, and nothing that was pasted in.
        is_one_scene = all(draw[:2] == draws[0][:2] for draw in draws if _source(draw) == _source(draws[0]))
        visible = [each for each in range(MOST_OBJECTS) if objects[0][each].sum() >= _LEAST_PIXELS]
        chosen = rng.choice(visible) if visible and is_one_scene and rng.random() < 0.5 else 0
        pairs = zip(objects, draws, strict=True)
        masks = np.stack([each[chosen] & (_source(draw) == _source(draws[0])) for each, draw in pairs])

        example = {"images": np.stack([view.image for view in views]), "masks": masks * np.uint8(255)}
        example["guide"] = _mistaken(masks[1], objects[1], rng)
        if views[0].augmentation:
            example["colour_jitter"] = np.stack([view.augmentation["colour_jitter"] for view in views])
        return example

    @cached_property
    def _chosen_stills(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(self.stills))[: self.still_scenes]

    @cached_property
    def _clip_fingerprints(self) -> list[str]:
        return [fingerprint(clip.name, clip.fingerprint, list(clip.masks.values())) for clip in self.clips]

    @property
    def _segments(self) -> SamSegments:
        return SamSegments(self.flows.cache)


def _source(draw: Draw) -> tuple[int, bool]:
    return draw.item, draw.stem is None


def _mistaken(mask: np.ndarray, objects: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The uint8 mask as a tracker may have left it: near right, rough, spread to a neighbour, in part, or lost."""
    kind = rng.random()
    if kind < 0.12 or not mask.any():
        return np.zeros(mask.shape, np.uint8)
    if kind < 0.27:
        return roughened(mask * np.uint8(255), rng)
    patches = smooth_noise(rng, int(rng.integers(3, 7)), mask.shape, 1)[..., 0]
    if kind < 0.45:
        neighbour = objects[rng.choice(np.flatnonzero(objects.any((1, 2))))]
        mask = mask | (neighbour & (patches > rng.uniform(-1, 0.5))) | (patches > rng.uniform(1.2, 2.5))
    elif kind < 0.6:
        mask = mask & (patches > rng.uniform(-1, 0))
    bend = smooth_noise(rng, int(rng.integers(6, 30)), mask.shape) * rng.uniform(0, 2)
    return warp(mask * np.uint8(255), bend)
