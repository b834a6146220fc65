"""The numbers in the names of frames and masks."""

import re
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
    matches = [[re.fullmatch(r"\D*(\d+)", stem) for stem in stems] for stems in (one, other)]
    first, second = ([int(match[1]) for match in each if match] for each in matches)
    early, late = sorted([sorted(first), sorted(second)])
    # Masks may lack the first frame, but then they do not go on beyond the last.
    if 1 < len(early) <= len(late) and early == list(range(len(early))) and late == list(range(1, len(late) + 1)):
        raise MovosError(
            f"{folders[0]} is numbered from {min(first)}, but {folders[1]} from {min(second)}. "
            "Give each frame the same number in both."
        )
