"""Which frames count, and what is scored in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from movos.errors import MovosError


@dataclass(frozen=True)
class Scoring:
    """With `by_object`, each object of a sequence's first mask is scored like a sequence of its own."""

    skip_ends: bool = False
    skip_empty: bool = False
    by_object: bool = False

    def candidates(self, annotated: Sequence[str]) -> Sequence[str]:
        """Those of a sequence's annotated frames that may count."""
        return annotated[1:-1] if self.skip_ends else annotated

    def counts(self, truth: np.ndarray) -> bool:
        return not self.skip_empty or bool(truth.any())


def objects_of(sequence: str, first_truth: np.ndarray) -> dict[str, int]:
    """Each object's id, by the name that the DAVIS 2017 toolkit gives it."""
    if not first_truth.any():
        raise MovosError(
            f"The first mask of {sequence} is empty, so it gives no object to score. Start the sequence where its "
            "objects show, or score them merged, as davis16 does."
        )
    return {f"{sequence}_{each}": each for each in np.unique(first_truth[first_truth > 0]).tolist()}


def check_no_new_object(objects: dict[str, int], truth: np.ndarray, path: Path) -> None:
    """The protocol gives and scores only the objects of the first mask, so any other would drop out of the mean."""
    is_new = np.ones(256, np.uint8)
    is_new[[0, *objects.values()]] = 0
    if (where := cv2.LUT(truth.view(np.uint8), is_new).view(bool)).any():
        raise MovosError(
            f"Object {truth[where][0]} of {path} is not in its sequence's first mask, so it cannot be scored apart. "
            "Split the sequence where it enters, or score the objects merged, as davis16 does."
        )


def pairs_to_score(
    sequence: str, objects: dict[str, int] | None, prediction: np.ndarray, truth: np.ndarray
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """From two (H, W) maps of ids to each name with its two bool masks. With no `objects`, all are merged."""
    if objects is None:
        yield sequence, prediction > 0, truth > 0
        return
    for name, each in objects.items():
        # A lone object is predicted as 0/255, whatever its id.
        yield name, prediction == each if len(objects) > 1 else prediction > 0, truth == each


SCORINGS = {
    "davis16": Scoring(skip_ends=True),
    "davis17": Scoring(skip_ends=True, by_object=True),
    # What TMO does on FBMS, YouTube-Objects and Long-Videos.
    "nonempty": Scoring(skip_empty=True),
    "all": Scoring(),
}
