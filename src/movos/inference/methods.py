"""Whole methods, put together from their parts. Evaluation, the command line and the API all go through here."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from movos.inference.crf_predictor import Crf, CrfFollower, solved
from movos.inference.model import Model, open_model
from movos.inference.predictor import Predictor, Shot
from movos.inference.refiners import RgmpRefiner
from movos.media.segmentation import Segmentation
from movos.runtime.runtime import Runtime
from movos.tracking.from_mask import follow_mask
from movos.tracking.from_network import follow_network
from movos.tracking.sam import Sam
from movos.tracking.settings import TrackerSettings

# From a video's frames, the object ids in one of them, and that frame's index.
Follower = Callable[[Iterable[np.ndarray], np.ndarray, int], Iterator[Segmentation]]


class Finder:
    """Needs no hint: the motion-as-option network, then the tracker if there is one, then the CRF if there is one."""

    def __init__(self, predictor: Predictor, tracker: TrackerSettings | None, crf: Crf | None) -> None:
        self.predictor, self.crf = predictor, crf
        self.sam = Sam(tracker, predictor.runtime) if tracker else None
        self.refiner = crf.load_refiner(predictor.runtime) if crf else None

    @property
    def links_frames(self) -> bool:
        return bool(self.sam or self.crf)

    def stream(self, shots: Iterable[Shot], read_ahead: bool = True) -> Iterator[Segmentation]:
        results: Iterator[Segmentation] = self.predictor.stream(shots, read_ahead or self.links_frames)
        if self.sam:
            results = follow_network(self.sam, ((each.image, each.logits) for each in results))
        if self.crf:
            flow = self.predictor.model.flow.on(self.predictor.runtime.device)
            results = solved(results, self.crf.settings, flow, self.refiner)
        return results


def tracking_follower(settings: TrackerSettings, runtime: Runtime) -> Follower:
    return partial(follow_mask, Sam(settings, runtime))


def crf_follower(model: Model, crf: Crf, runtime: Runtime) -> Follower:
    """`model` is the embedding or the refiner, and `crf` says where the other comes from."""
    if model.kind == "rgmp":
        return CrfFollower(open_model(crf.embedding), crf.settings, RgmpRefiner(model, runtime), runtime).stream
    return CrfFollower(model, crf.settings, crf.load_refiner(runtime), runtime).stream
