"""Running a method on the clips of a benchmark."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from movos.data.clips import Clip
from movos.data.flow_cache import FlowCache
from movos.errors import MovosError
from movos.flow.estimators import Precomputed
from movos.inference.crf_predictor import Crf
from movos.inference.methods import Finder, crf_follower, tracking_follower
from movos.inference.model import Model, finds_objects
from movos.inference.predictor import Augmentation, Predictor, Shot
from movos.media.given_mask import GivenMask
from movos.media.pictures import read_picture
from movos.media.segmentation import Segmentation
from movos.metrics.scoring import Scoring
from movos.parallel import ordered_map
from movos.runtime.runtime import Runtime
from movos.tracking.settings import TrackerSettings

# Yields (stem, result, whether its truth was given) for at least the annotated frames of a clip, in order.
ClipSegmenter = Callable[[Clip], Iterator[tuple[str, Segmentation, bool]]]


@dataclass(frozen=True)
class Method:
    """How a network is tested. `precision` and `engine` are those of `Runtime`."""

    protocol: str = "selection"
    augmentation: Augmentation = field(default_factory=Augmentation)
    tracker: TrackerSettings | None = None
    crf: Crf | None = None
    precision: str = "auto"
    engine: str = "auto"

    def check(self, kind: str) -> None:
        """Raises, before any training, if a network of this kind cannot be tested so."""
        if self.tracker and not finds_objects(kind):
            raise MovosError(f"The tracker does not use a network of kind {kind}. Remove tracker=, or weights=.")
        if self.tracker and self.tracker.guide == "mask" and self.crf:
            raise MovosError("Both the tracker and the CRF would follow the given mask. Remove tracker= or crf=.")
        if not finds_objects(kind) and (self.crf is None or (kind == "rgmp" and self.crf.refiner is None)):
            rows = "crf=higher_order" if kind == "rgmp" else "crf=unary, crf=pairwise or crf=higher_order"
            raise MovosError(f"A network of kind {kind} runs inside the CRF. Add {rows}.")

    def segmenter(self, model: Model, runtime: Runtime, flows: FlowCache, scoring: Scoring) -> ClipSegmenter:
        if self.tracker and self.tracker.guide == "mask":
            return _following(tracking_follower(self.tracker, runtime), scoring, goes_back=True)
        if self.crf and not finds_objects(model.kind):
            return _following(crf_follower(model, self.crf, runtime), scoring, goes_back=False)
        if scoring.by_object:
            raise MovosError("This benchmark scores each object, so they must be given. Add tracker=mask.")
        predictor = Predictor(model, runtime, self.protocol, self.augmentation)
        return _finding(Finder(predictor, self.tracker, self.crf), flows.on(runtime.device))


def _finding(finder: Finder, flows: FlowCache) -> ClipSegmenter:
    def segment(clip: Clip) -> Iterator[tuple[str, Segmentation, bool]]:
        def shot(stem: str) -> Shot:
            with_flow = finder.predictor.needs_flow and len(clip.frames) > 1
            return Shot(read_picture(clip.frames[stem]), flows.picture(clip, stem) if with_flow else None)

        if finder.links_frames:
            clip.check_no_gaps("The tracker or the CRF")
        elif finder.predictor.needs_flow and not isinstance(flows.estimator, Precomputed):
            clip.check_no_gaps("Flow")  # Also if the cache holds it already.
        # Most frames of the sparse benchmarks can be skipped, unless the method links them.
        stems = clip.seen if finder.links_frames else list(clip.masks)
        results = finder.stream(ordered_map(shot, stems, finder.predictor.runtime.workers))
        return ((stem, result, False) for stem, result in zip(stems, results, strict=True))

    return segment


def _following(follow: Callable[..., Iterator[Segmentation]], scoring: Scoring, goes_back: bool) -> ClipSegmenter:
    def segment(clip: Clip) -> Iterator[tuple[str, Segmentation, bool]]:
        clip.check_no_gaps("Following a mask")
        given = next((stem for stem, path in clip.masks.items() if clip.mask_reader(path).any()), None)
        if given is None:
            raise MovosError(f"Every mask of {clip.name} is empty, so there is nothing to follow. Remove the sequence.")
        stems = clip.seen
        stems = stems[stems.index(next(iter(clip.masks)) if goes_back else given) :]
        size = read_picture(clip.frames[given]).shape
        ids = clip.object_ids(given, size) if scoring.by_object else clip.truth(given, size).astype(np.uint8)
        mask = GivenMask(ids, has_ids=scoring.by_object, reading="the benchmark's truth")
        results = follow((read_picture(clip.frames[stem]) for stem in stems), ids, stems.index(given))
        return ((stem, mask.labelled(result), stem == given) for stem, result in zip(stems, results, strict=True))

    return segment
