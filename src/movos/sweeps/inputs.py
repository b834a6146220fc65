"""Hashes of the files and the code that a result came from, which tell later whether it is stale."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from movos.files import file_hash, fingerprint, list_files
from movos.io.images import IMAGE_SUFFIXES


@dataclass(frozen=True)
class Input:
    """
    Args:
        paths: files, and folders that stand for the images in them.
        stamp: a hash of their sizes and dates. While it holds, the files need not be read again.
        content: a hash of their names and bytes. Only this counts, so a fresh copy of a data set is no change.
    """

    paths: tuple[str, ...]
    stamp: str
    content: str

    @classmethod
    def of(cls, paths: Iterable[Path], earlier: "Input | None" = None) -> Self:
        places = list(dict.fromkeys(path.absolute() for path in paths))
        files = [file for place in places for file in _files_at(place)]
        statuses = [(str(file), file.stat()) for file in files]
        stamp = fingerprint([(name, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for name, each in statuses])
        if earlier and earlier.stamp == stamp:
            content = earlier.content
        else:
            content = fingerprint([(file.name, file_hash(file)) for file in files])
        return cls(tuple(map(str, places)), stamp, content)

    def has_changed(self) -> bool:
        """False if none of it is here to compare, as when the run's folder came from another machine."""
        places = [Path(path) for path in self.paths]
        return any(place.exists() for place in places) and self.of(places, self).content != self.content


def _files_at(place: Path) -> list[Path]:
    return [file for file in list_files(place, IMAGE_SUFFIXES) or [place] if file.is_file()]


@cache
def code_hash() -> str:
    """Of the code of movos, but for the parts that only show or time results."""
    package = Path(__file__).parents[1]
    files = [path for path in package.rglob("*.py") if path.parent.name not in {"sweeps", "speed", "conf"}]
    return fingerprint(sorted(path.read_text("utf-8") for path in files))
