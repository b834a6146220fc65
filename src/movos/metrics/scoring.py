"""Which frames and objects count, and the loop that scores them, for `movos score` and `movos eval` alike."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from movos.errors import MovosError
from movos.io.masks import void_in
from movos.metrics.measures import contour_accuracy, region_similarity

# Each frame's J, F, predicted area and name, by the name of the sequence, or of each object in it.
FrameScores = dict[str, list[tuple[float, float, int, str]]]
_MOST_PROPOSALS = 20


@dataclass(frozen=True)
class Scoring:
    """`by_object` scores each object apart, after the mask that gives it: the first, or with `late_objects` any.

    With `matches_objects` none is given, and each is scored against the predicted object that suits it best.
    """

    skip_ends: bool = False
    skip_empty: bool = False
    by_object: bool = False
    late_objects: bool = False
    matches_objects: bool = False

    def candidates(self, annotated: Sequence[str]) -> Sequence[str]:
        """Those of a sequence's annotated frames that may count."""
        return annotated[1:-1] if self.skip_ends else annotated

    def counts(self, ground_truth: np.ndarray) -> bool:
        return not self.skip_empty or bool(ground_truth.any())


SCORINGS = {
    "davis16": Scoring(skip_ends=True),
    "davis17": Scoring(skip_ends=True, by_object=True),
    "davis17_unsupervised": Scoring(by_object=True, late_objects=True, matches_objects=True),
    "late_objects": Scoring(by_object=True, late_objects=True),
    # What TMO does on FBMS, YouTube-Objects and Long-Videos.
    "nonempty": Scoring(skip_empty=True),
    "all": Scoring(),
}


class GroundTruth:
    """One sequence's annotations, from its mask files in order, by stem. `read` gives a file's object ids.

    `stems` are the frames that may count. `given_in` has each object's first frame, unless objects are merged.
    """

    def __init__(
        self, name: str, masks: Mapping[str, Path], read: Callable[[Path], np.ndarray], scoring: Scoring
    ) -> None:
        self.name, self.masks, self.scoring = name, masks, scoring
        self.stems = scoring.candidates(list(masks))
        self.given_in: dict[int, str] = {}
        if not scoring.by_object:
            return
        for stem in list(masks)[: None if scoring.late_objects else 1]:
            self.given_in = dict.fromkeys(_ids_in(read(masks[stem])), stem) | self.given_in
        if not self.given_in:
            raise MovosError(
                f"The first mask of {name} is empty, so it gives no object to score. Start the sequence where its "
                "objects show, or use the scoring late_objects or davis16."
            )

    def names(self) -> list[str]:
        """What is scored, named as the DAVIS 2017 toolkit does."""
        return [f"{self.name}_{each}" for each in sorted(self.given_in)] or [self.name]

    def check_objects(self, stem: str, ids: np.ndarray) -> None:
        """An object that is never given would drop out of the mean."""
        if self.given_in and (new := set(_ids_in(ids)) - self.given_in.keys()):
            raise MovosError(
                f"Object {min(new)} of {self.masks[stem]} is not in its sequence's first mask, so it is never given. "
                "Use the scoring late_objects, or score the objects merged, as davis16 does."
            )

    def score(self, frames: Iterable[tuple[str, np.ndarray, np.ndarray]]) -> FrameScores:
        """From each annotated frame's stem, predicted ids and ground-truth ids, in order."""
        if self.scoring.matches_objects:
            return self._matched(frames)
        positions = {stem: position for position, stem in enumerate(self.masks)}
        candidates, scores = set(self.stems), defaultdict(list)
        for stem, prediction, ground_truth in frames:
            if stem not in candidates or not self.scoring.counts(ground_truth):
                continue
            self.check_objects(stem, ground_truth)
            pairs = {} if self.given_in else {self.name: (prediction > 0, ground_truth > 0)}
            for each, given_in in sorted(self.given_in.items()):
                if positions[stem] > positions[given_in]:
                    # A lone object may be predicted as 0/255, whatever its id.
                    predicted = prediction == each if len(self.given_in) > 1 else prediction > 0
                    pairs[f"{self.name}_{each}"] = predicted, ground_truth == each
            for name, masks in pairs.items():
                scores[name].append(_row(*masks, stem))
        return dict(scores)

    def _matched(self, frames: Iterable[tuple[str, np.ndarray, np.ndarray]]) -> FrameScores:
        """DAVIS 2017's unsupervised protocol (Caelles et al., 2019). Further predicted objects cost nothing."""
        from scipy.optimize import linear_sum_assignment

        true_ids, rows, highest = sorted(self.given_in), [], 0
        for stem, prediction, ground_truth in frames:
            if (highest := max(highest, int(prediction.max()))) > _MOST_PROPOSALS:
                raise MovosError(
                    f"The masks of {self.name} have an object {highest}, and the unsupervised protocol takes "
                    f"{_MOST_PROPOSALS} a sequence. Remove the others, or score the objects merged."
                )
            prediction = prediction * ~void_in(self.masks[stem], ground_truth)
            # Id 0 stands for every proposal that this frame lacks.
            masks = {0: np.zeros(prediction.shape, bool)} | {each: prediction == each for each in _ids_in(prediction)}
            rows.append(
                {each: [_row(mask, ground_truth == true, stem) for true in true_ids] for each, mask in masks.items()}
            )
        tracks = [[row.get(each, row[0]) for row in rows] for each in range(1, max(highest, len(true_ids)) + 1)]
        totals = [np.sum([[each[0] + each[1] for each in row] for row in track], axis=0) for track in tracks]
        pairs = zip(*linear_sum_assignment(np.transpose(totals), maximize=True), strict=True)
        return {self.names()[true]: [row[true] for row in tracks[predicted]] for true, predicted in pairs}


def _row(prediction: np.ndarray, ground_truth: np.ndarray, stem: str) -> tuple[float, float, int, str]:
    area = int(np.count_nonzero(prediction))
    return region_similarity(prediction, ground_truth), contour_accuracy(prediction, ground_truth), area, stem


def _ids_in(ids: np.ndarray) -> list[int]:
    areas = cv2.calcHist([ids.view(np.uint8)], [0], None, [256], [0, 256])
    return [each for each in np.flatnonzero(areas).tolist() if each]
