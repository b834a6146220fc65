"""Where a result goes. Nothing that is there is replaced, unless the user says so."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from movos.errors import MovosError
from movos.files import list_files
from movos.media.frames import Frame, Source
from movos.media.numbering import frame_name, index_named
from movos.media.picture_writer import is_signed, write_result
from movos.media.pictures import PICTURE_SUFFIXES, colour_profile
from movos.media.segmented_frame import SegmentedFrame
from movos.media.video_writer import ALPHA_ENCODINGS, ENCODINGS, write_video
from movos.parallel import ordered_map

_WORKERS = 2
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
        """What `write` would make, replace or remove. Of a video's frames, the first stands for those to come."""
        if self.suffix:
            return [self.path]
        own = [self.path / f"{stem}.png" for stem in [file.stem for file in self.source.files] or [frame_name(0)]]
        if len(self.source.files) == 1:
            return own
        # Left beside the new masks, an earlier run's would pass for a part of them.
        return list(dict.fromkeys([*own, *filter(self._is_earlier_result, list_files(self.path, {".png"}))]))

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
        taken = next((file for file in self.files() if file.exists() and file.stat().st_size), None)
        if taken and not overwrite:
            raise MovosError(f"{taken} exists. Choose another output, or replace what is there with --overwrite.")

    def write(self, frames: Iterable[SegmentedFrame]) -> int:
        """Returns how many frames there were. Earlier results stay until the first new one is ready."""
        frames = iter(frames)
        frames = chain([next(frames)], frames)
        if self.suffix in ENCODINGS:
            rendered = ordered_map(self._rendered, frames, _WORKERS)
            return write_video(self.path, self.source, rendered, alpha=self.style == "cutout")
        if not self.suffix:
            for file in self.files():
                file.unlink(missing_ok=True)
        return sum(1 for _ in ordered_map(self._write_picture, frames, _WORKERS))

    def _rendered(self, frame: SegmentedFrame) -> Frame:
        return Frame(frame.render(self.style), frame.name, frame.time, frame.duration)

    def _write_picture(self, frame: SegmentedFrame) -> None:
        shows_file = self.source.files and self.style in {"overlay", "cutout"}
        profile = colour_profile(self.source.files[frame.index]) if shows_file else None
        write_result(self.path if self.suffix else self.path / f"{frame.name}.png", frame, self.style, profile)

    def _is_earlier_result(self, file: Path) -> bool:
        return is_signed(file) or (not self.source.files and index_named(file.stem) is not None)
