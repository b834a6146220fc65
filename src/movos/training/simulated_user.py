"""Prompts and corrections for a benchmark, made from its ground truth as in SAM 2's evaluation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from movos.config import UserConfig
from movos.imaging import bounding_box
from movos.tracking.timeline import Timeline
from movos.types import Prompt


class Truth(NamedTuple):
    """An object's (H, W) bool mask in one frame."""

    frame: int
    object_id: int
    mask: np.ndarray


def give_objects(timeline: Timeline, truths: Sequence[Truth], user: UserConfig, keeps_ids: bool) -> None:
    for truth in truths:
        if user.prompt == "mask":
            timeline.extend([Prompt(*truth)])
        elif user.prompt == "box" and (box := bounding_box(truth.mask)) is not None:
            timeline.add(truth.frame, truth.object_id, box=box[[1, 0, 3, 2]])
        else:
            click_on_errors(timeline, truth, np.zeros_like(truth.mask), user.clicks)
    timeline.prompts = [replace(each, keeps_id=keeps_ids) for each in timeline.prompts]


def click_on_errors(timeline: Timeline, truth: Truth, shown: np.ndarray, clicks: int) -> None:
    """Each click goes deepest into what is wrong with the mask that the one before has left."""
    for _ in range(clicks):
        wrong = (truth.mask & ~shown, shown & ~truth.mask)
        # The frame's edge counts as an error's edge.
        depths = np.stack([cv2.distanceTransform(np.pad(each, 1).view(np.uint8), cv2.DIST_L2, 0) for each in wrong])
        if not depths.any():
            return
        is_surplus, y, x = np.unravel_index(depths.argmax(), depths.shape)
        click = {"exclude" if is_surplus else "points": [(x - 1, y - 1)]}
        shown = timeline.add(truth.frame, truth.object_id, **click).labels == truth.object_id
