from dataclasses import dataclass

from movos.errors import MovosError


@dataclass(frozen=True)
class TrackerSettings:
    """docs/methods.md describes the steps.

    Args:
        guide: where the references come from: the given `mask`, or the motion-as-option `network`.
        repository: SAM 2.1 on the hub.
        size: SAM sees a square of this side.
        references, recent: how many known frames, and how many of the latest ones, it attends to. Each costs time.
        margin: it sees a window this many times the object's size. With 0, it sees the whole frame.
        window: with the network as guide, references are elected anew after this many frames.
        candidates: how many of those frames stand for election.
        least_trust: a frame with less confidence, times agreement with its neighbours, cannot stand.
        vote: candidates vote for each other. Otherwise the most trusted one is the only reference.
        redraw: SAM sharpens each candidate's mask first.
    """

    guide: str = "mask"
    repository: str = "facebook/sam2.1-hiera-tiny"
    size: int = 768
    references: int = 1
    recent: int = 2
    margin: float = 1.3
    window: int = 120
    candidates: int = 8
    least_trust: float = 0.4
    vote: bool = True
    redraw: bool = True

    def __post_init__(self) -> None:
        if self.guide not in {"mask", "network"}:
            raise MovosError(f"Unknown tracker.guide={self.guide}. Choose mask or network.")
        if self.size < 128 or self.size % 32:
            raise MovosError(f"SAM 2.1 cannot run at {self.size} pixels. Use a multiple of 32, from 128.")
        if not 0 <= self.recent <= 6:
            raise MovosError(f"SAM 2.1 cannot attend to {self.recent} recent frames. Use 0 to 6.")
        if min(self.references, self.window, self.candidates) < 1:
            raise MovosError("The tracker needs at least 1 for each of references, window and candidates.")
        if 0 < self.margin < 1:
            raise MovosError(
                f"A tracker.margin of {self.margin} would cut the object. Use 1 or more, or 0 for no crop."
            )


FROM_MASK = TrackerSettings()
BEST = TrackerSettings(guide="network", size=672, references=3, recent=1)
