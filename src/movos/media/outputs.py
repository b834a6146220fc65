"""Where a result goes. An output replaces only what movos itself wrote, unless the user says otherwise."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from movos.errors import MovosError
from movos.files import list_files, replacing
from movos.media.pictures import PICTURE_SUFFIXES
from movos.media.sources import Frame, Source, open_container
from movos.media.video_writer import ALPHA_ENCODINGS, ENCODINGS, SIGNATURE, write_video

_PICTURES = (".png", ".jpg", ".jpeg")
_UNWRITABLE = (PICTURE_SUFFIXES - set(_PICTURES)) | {".avi", ".gif", ".wmv", ".flv", ".mpg", ".mpeg", ".ts", ".ogv"}


@dataclass(frozen=True)
class Output:
    """`path` is a video or a picture, by its suffix, or else a folder that gets one PNG a frame."""

    source: Source
    path: Path
    chosen_style: str | None = None

    @property
    def suffix(self) -> str:
        """Empty for a folder."""
        suffix = self.path.suffix.lower()
        return suffix if suffix in {*ENCODINGS, *_PICTURES, *_UNWRITABLE} and not self.path.is_dir() else ""

    @property
    def style(self) -> str:
        return self.chosen_style or ("overlay" if self.suffix in ENCODINGS else "masks")

    def files(self) -> list[Path]:
        """What `write` would make or replace. For a video's frames, those that exist and the first."""
        if self.suffix:
            return [self.path]
        if self.source.files:
            return [self.path / f"{file.stem}.png" for file in self.source.files]
        return list({self.path / "00000.png", *self._numbered_files()})

    def check(self, overwrite: bool) -> None:
        """Raises, before any work is done, if the result cannot go here."""
        if self.suffix in _UNWRITABLE:
            formats = ", ".join([*ENCODINGS, *_PICTURES])
            raise MovosError(f"movos does not write {self.suffix} files. Use {formats} or a folder.")
        if self.style == "cutout" and self.suffix not in {*ALPHA_ENCODINGS, ".png", ""}:
            raise MovosError(f"A {self.suffix} file cannot hold a cut-out's alpha. Use .webm, .mov, .png or a folder.")
        if self.suffix in _PICTURES and len(self.source.files) != 1:
            raise MovosError(f"{self.path} is one picture, but the input is not. Write to a folder or a video.")
        if not self.suffix and self.path.is_file():
            raise MovosError(f"{self.path} is a file, but by its name it should be a folder. Choose another output.")
        foreign = next((file for file in self.files() if not overwrite and not _is_replaceable(file)), None)
        if foreign:
            raise MovosError(f"{foreign} exists, and movos did not write it. Choose another output, or --overwrite.")

    def write(self, frames: Iterable[Frame]) -> int:
        """Writes frames that are already rendered in `style`, and returns how many there were."""
        count = 0

        def counted() -> Iterable[Frame]:
            nonlocal count
            for frame in frames:
                count += 1
                yield frame

        if self.suffix in ENCODINGS:
            write_video(self.path, self.source, counted(), alpha=self.style == "cutout")
            return count
        for frame in counted():
            _write_signed(self.path if self.suffix else self.path / f"{frame.name}.png", frame)
        if not self.source.files:
            # The tail of an earlier, longer result would pass for a part of this one.
            for file in self._numbered_files():
                if int(file.stem) >= count and _is_replaceable(file):
                    file.unlink()
        return count

    def _numbered_files(self) -> list[Path]:
        files = list_files(self.path, {".png"})
        return [file for file in files if file.stem.isdecimal() and file.name == f"{int(file.stem):05d}.png"]


def _write_signed(path: Path, frame: Frame) -> None:
    text = PngInfo()
    text.add_text("comment", SIGNATURE)
    with replacing(path) as scratch:
        Image.fromarray(frame.image).save(scratch, pnginfo=text, compress_level=1, comment=SIGNATURE, quality=95)


def _is_replaceable(path: Path) -> bool:
    if not path.exists() or not path.stat().st_size:
        return True
    try:
        if path.suffix.lower() in ENCODINGS:
            with open_container(path) as container:
                return SIGNATURE in container.metadata.values()
        with Image.open(path) as picture:
            return picture.info.get("comment") in {SIGNATURE, SIGNATURE.encode()}
    except (OSError, MovosError):
        return False
