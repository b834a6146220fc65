"""The numbers in the names of frames and masks."""

from collections.abc import Collection
from pathlib import Path

from movos.errors import MovosError


def frame_name(index: int) -> str:
    """The stem for a frame that has no file of its own."""
    return f"{index:05d}"


def index_named(stem: str) -> int | None:
    """Undoes `frame_name`, and is None for any other stem."""
    return int(stem) if stem.isdecimal() and stem == frame_name(int(stem)) else None


def check_same_start(one: Collection[str], other: Collection[str], folders: tuple[Path, Path]) -> None:
    """FFmpeg numbers frames from 1 and movos from 0. Paired by name, each mask would then be a frame off."""
    if len(one) == len(other) > 1 and all(stem.isdecimal() for stem in (*one, *other)):
        first, second = (sorted(map(int, stems)) for stems in (one, other))
        if {first[0], second[0]} == {0, 1} and first[-1] - first[0] == second[-1] - second[0] == len(one) - 1:
            raise MovosError(
                f"{folders[0]} is numbered from {first[0]}, but {folders[1]} from {second[0]}. "
                "Give each frame the same number in both."
            )
