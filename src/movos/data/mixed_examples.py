"""Collaborative sampling (TMO, section III-C)."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from movos.data.bad_flow import bad_flow_picture, turn_hues
from movos.data.examples import Example, Examples
from movos.data.views import View, ViewMaker
from movos.errors import MovosError
from movos.files import fingerprint
from movos.media.pictures import read_picture


class Draw(NamedTuple):
    """Names one view: of frame `stem` of clip `item`, or of still `item` if `stem` is None."""

    item: int
    stem: str | None
    variant: int


@dataclass
class MixedExamples(Examples):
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

    def __getitem__(self, index: int) -> Example:
        return self.example(index, self.render(self.draw(index)))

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
        image = read_picture(clip.frames[draw.stem])
        return self.views.of_frame(image, self.flows.picture(clip, draw.stem), clip.truth(draw.stem, image.shape), rng)

    def identify(self, draw: Draw) -> str:
        """A hash of everything that the view depends on."""
        recipe = type(self.views).__name__, asdict(self.views), self.flows.estimator.describe(), self.seed
        if draw.stem is None:
            return fingerprint(recipe, self._stills_fingerprint, draw)
        clip = self.clips[draw.item]
        mask = clip.masks[draw.stem], getattr(clip.mask_reader, "reading", None)
        return fingerprint(recipe, clip.fingerprint, mask, draw.stem, draw.variant)

    @cached_property
    def _stills_fingerprint(self) -> str:
        return fingerprint([(still.image, still.mask) for still in self.stills])

    def example(self, index: int, view: View) -> Example:
        """Decides what the motion encoder gets. `motion_valid` is the paper's motion validity index."""
        rng = np.random.default_rng([self.seed, index, 1])
        chance, flow = rng.random(), view.flow
        valid = flow is not None and chance >= self.motion_drop
        informative = valid and chance >= self.motion_drop + self.motion_damage
        if flow is None or not valid:
            flow = np.zeros_like(view.image)
        elif self.motion_damage:
            flow = turn_hues(flow, rng) if informative else bad_flow_picture(flow.shape, rng)
        # Without motion, nothing tells a bystander from the main object, so neither answer is penalised there.
        ignored = np.zeros_like(view.mask) if informative else view.bystanders
        example = {"image": view.image, "flow": flow, "mask": view.mask, "ignored": ignored}
        return {name: np.array(array) for name, array in example.items()} | {"motion_valid": np.array(valid)}
