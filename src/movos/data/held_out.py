"""Training sequences that are kept back for making choices, so that no choice is made on a reported split."""

from collections.abc import Sequence

from movos.data.clips import Clip
from movos.data.data_set import Videos
from movos.errors import MovosError


def split_held_out(clips: Sequence[Clip], every: int | None) -> tuple[list[Clip], list[Clip]]:
    """The clips to train on, and the held-out ones: the second, and each `every`-th after it."""
    if every is not None and every < 2:
        raise MovosError(f"Holding out one sequence in {every} leaves none to train on. Use 2 or more, or null.")
    held_out = list(clips[1::every]) if every else []
    return [clip for clip in clips if clip not in held_out], held_out


class HeldOut:
    """The held-out part of `videos`, as a benchmark."""

    def __init__(self, videos: Videos, every: int) -> None:
        self.videos, self.every, self.scoring = videos, every, videos.scoring

    def load(self) -> list[Clip]:
        return split_held_out(self.videos.load(), self.every)[1]
