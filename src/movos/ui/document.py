"""All that a user has made of one video. It is stored after every change."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import platformdirs

from movos.errors import MovosError
from movos.files import fingerprint, read_json, write_json
from movos.io.prompts_file import PromptsFile
from movos.types import Prompt

FORMAT = 1
PROMPTS, _PAGE = "prompts.json", "page.json"


def data_folder() -> Path:
    """Not the cache, which may be deleted at any time."""
    return Path(platformdirs.user_data_dir("movos"))


def folder_of(video: Path) -> Path:
    """Another file at the same path gets a folder of its own."""
    return data_folder() / "prompts" / fingerprint(str(video), video.stat().st_size if video.is_file() else None)


@dataclass(frozen=True)
class Document:
    """`names` has every object, by id. `part` is the first and the last frame to solve, or None for the video's own."""

    prompts: tuple[Prompt, ...] = ()
    is_automatic: bool = True
    names: dict[int, str] = field(default_factory=lambda: {1: "Main object"})
    hidden: frozenset[int] = frozenset()
    preset: str = "fast"
    part: tuple[int | None, int | None] = (None, None)

    @property
    def marked(self) -> set[int]:
        """The objects that there is something to solve for."""
        return {each.object_id for each in self.prompts} | ({1} if self.is_automatic else set())

    def write(self, folder: Path, size: tuple[int, int]) -> None:
        PromptsFile(list(self.prompts), size, self.is_automatic).write(folder / PROMPTS)
        page = {"names": self.names, "hidden": sorted(self.hidden), "preset": self.preset, "part": self.part}
        write_json(folder / _PAGE, {"format": FORMAT} | page)

    @classmethod
    def read(cls, folder: Path, size: tuple[int, int]) -> "Document":
        if not (folder / PROMPTS).is_file():
            return cls()
        stored = PromptsFile.read(folder / PROMPTS)
        if stored.size != size:
            raise MovosError(f"{folder} holds prompts for frames of another size. Move it away to start afresh.")
        document = cls(tuple(stored.prompts), stored.automatic, {})
        # A kill between the two writes leaves the prompts ahead of the rest.
        names = {each: f"Object {each}" for each in sorted(document.marked)}
        if not (folder / _PAGE).is_file():
            return replace(document, names=names)
        if (page := read_json(folder / _PAGE))["format"] > FORMAT:
            raise MovosError(f"{folder} was written by a newer movos. Upgrade movos to read it.")
        names = dict(sorted((names | {int(key): name for key, name in page["names"].items()}).items()))
        return replace(
            document, names=names, hidden=frozenset(page["hidden"]), preset=page["preset"], part=tuple(page["part"])
        )
