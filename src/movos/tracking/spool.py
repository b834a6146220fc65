"""Frames that must wait for a later one, kept on disk so that memory stays flat."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Generic, TypeVar

from movos.files import default_cache, writing_to

Item = TypeVar("Item")


class Spool(Generic[Item]):
    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.end = file, 0
        self.places: dict[int, int] = {}

    def __setitem__(self, index: int, item: Item) -> None:
        self.places[index] = self.file.seek(self.end)
        pickle.dump(item, self.file, pickle.HIGHEST_PROTOCOL)
        self.end = self.file.tell()

    def __iter__(self) -> Iterator[int]:
        return iter(self.places)

    def __getitem__(self, index: int) -> Item:
        self.file.seek(self.places[index])
        return pickle.load(self.file)


@contextmanager
def open_spool() -> Iterator[Spool]:
    """Its file has no name, so even a kill leaves nothing. /tmp is often memory, so it is only the second choice."""
    with ExitStack() as stack:
        try:
            (folder := default_cache()).mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(tempfile.TemporaryFile(dir=folder))
        except OSError:
            folder = Path(tempfile.gettempdir())
            file = stack.enter_context(tempfile.TemporaryFile(dir=folder))
        with writing_to(folder):
            yield Spool(file)
