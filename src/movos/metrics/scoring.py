"""Which frames count."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scoring:
    skip_ends: bool = False
    skip_empty: bool = False

    def candidates(self, annotated: Sequence[str]) -> Sequence[str]:
        """Those of a sequence's annotated frames that may count."""
        return annotated[1:-1] if self.skip_ends else annotated

    def counts(self, truth: np.ndarray) -> bool:
        return not self.skip_empty or bool(truth.any())


SCORINGS = {
    "davis16": Scoring(skip_ends=True),
    # What TMO does on FBMS, YouTube-Objects and Long-Videos.
    "nonempty": Scoring(skip_empty=True),
    "all": Scoring(),
}
