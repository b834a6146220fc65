from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from movos.data.clips import Clip, Still
from movos.data.flow_cache import FlowCache
from movos.errors import MovosError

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
