"""Where a result goes. Nothing that is there is replaced, unless the user says so."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from pathlib import Path

from filelock import FileLock, Timeout

from movos.errors import MovosError
from movos.files import fingerprint, list_files, suffixes
from movos.io import images
from movos.io.backgrounds import Background
from movos.io.image_writer import is_signed, is_untouched_result, write_result
from movos.io.layers import Layers
from movos.io.video_writer import ENCODINGS, ENCODINGS_OF, write_video
from movos.parallel import ordered_map
from movos.types import Frame, SegmentedFrame, Source

_WORKERS = 2
_IMAGES = (".png", ".jpg", ".jpeg")
# A name that ends in any of these is meant as a file. Others, such as `masks.v2`, are folders.
_FILE_SUFFIXES = images.IMAGE_SUFFIXES.union(
    images.UNREAD_IMAGE_SUFFIXES,
    images.VIDEO_SUFFIXES,
    suffixes("apng svg pdf html txt csv tsv json jsonl xml yaml yml xlsx parquet zip tar tgz gz 7z wav mp3"),
    suffixes("npy npz pkl pt pth mat h5 hdf5 nii onnx safetensors"),
)


@dataclass(frozen=True)
class Output:
    """`path` is a video or an image, by its suffix, or else a folder that gets one PNG a frame."""

    source: Source
    path: Path
    chosen_style: str | None = None
    overwrite: bool = True
    is_folder: bool = False
    background: Background | None = None

    @property
    def suffix(self) -> str:
        """Empty for a folder."""
        suffix = self.path.suffix.lower()
        return suffix if suffix in _FILE_SUFFIXES and not (self.is_folder or self.path.is_dir()) else ""

    @property
    def style(self) -> str:
        if self.background:
            return "cutout"
        return self.chosen_style or ("overlay" if self.suffix in ENCODINGS else "masks")

    @property
    def is_one_image(self) -> bool:
        return len(self.source.files) == 1 and self.suffix not in ENCODINGS

    def files(self) -> list[Path]:
        """What `write` would make, replace or remove. Of a video's frames, the first stands for those to come."""
        if self.suffix:
            return [self.path]
        first = self.source.first
        stems = [file.stem for file in self.source.files[first:][: self.source.count]] or [images.frame_name(first)]
        own = [self.path / f"{stem}.png" for stem in stems]
        if self.is_one_image:
            return own
        present = list_files(self.path, {".png"})
        return list(dict.fromkeys([*own, *(file for file in present if self._is_in_the_way(file))]))

    def check(self) -> None:
        """Raises, before any work is done, if the result cannot go here."""
        if self.background and self.chosen_style not in {None, "cutout"}:
            raise MovosError(f"--background lays a cut-out over it, so it does not go with --as {self.chosen_style}.")
        self._check_format()
        if not self.suffix and self.path.is_file():
            raise MovosError(f"{self.path} is a file, but by its name it should be a folder. Choose another output.")
        if not self.overwrite and (taken := [file for file in self.files() if file.exists() and file.stat().st_size]):
            raise MovosError(f"{taken[0]} exists. Choose another output, or replace what is there with --overwrite.")

    def _check_format(self) -> None:
        if self.suffix and self.suffix not in {*ENCODINGS, *_IMAGES}:
            formats = ", ".join([*ENCODINGS, *_IMAGES])
            raise MovosError(f"movos does not write {self.suffix} files. Use {formats}, or a folder such as masks/.")
        if self._content == "cutout" and self.suffix not in {*ENCODINGS_OF["cutout"], ".png", ""}:
            raise MovosError(
                f"A {self.suffix} file cannot hold a cut-out's alpha. Use .webm, .mov, .png or a folder, "
                "or add a --background."
            )
        if self.suffix in _IMAGES and not self.is_one_image:
            raise MovosError(f"{self.path} is one image, but the input is not. Write to a folder or a video.")

    def write(self, frames: Iterable[SegmentedFrame]) -> int:
        """Returns how many frames there were. Earlier results stay until the first new one is ready."""
        frames = iter(frames)
        frames = chain([next(frames)], frames)
        # A video's originals end where its results do, or with the same error.
        layers = self._layers(zip(frames, self._originals(), strict=False))
        if self.is_one_image:
            self._write_image(next(layers))
            return 1
        with self._claimed():
            self.check()
            if self.suffix:
                rendered = ordered_map(Layers.for_video, layers, _WORKERS)
                return write_video(self.path, self.source, rendered, self._content, self.overwrite)
            # Left beside the new masks, an earlier run's would pass for a part of them.
            for file in filter(is_untouched_result, self.files()):
                file.unlink()
            return sum(1 for _ in ordered_map(self._write_image, layers, _WORKERS))

    @contextmanager
    def _claimed(self) -> Iterator[None]:
        """Two runs must not write one output, even with --overwrite: a folder would get masks of both."""
        place = self.path.resolve()
        lock = place.with_name(f".{fingerprint(place.name)}.lock") if self.suffix else place / ".movos.lock"
        try:
            held = FileLock(lock).acquire(blocking=False)
        except Timeout:
            raise MovosError(f"Another run is writing {self.path}. Wait for it, or choose another output.") from None
        with held:
            try:
                yield
            finally:
                lock.unlink(missing_ok=True)

    def _is_in_the_way(self, file: Path) -> bool:
        index = None if self.source.files else images.index_named(file.stem)
        # A video's count of frames is an estimate. If it is too low, writing stops at the file that is in the way.
        is_to_come = index is not None and 0 <= index - self.source.first < (self.source.count or 10**5)
        # The masks of a video's other parts stay.
        return is_to_come or (self.source.origin is None and is_signed(file))

    def _originals(self) -> Iterator[Frame | None]:
        can_hold_them = self.suffix == ".mov" or (self.source.is_deep and self.suffix in {".png", ""})
        if self.style == "cutout" and can_hold_them and self.source.originals:
            return self.source.originals(self.source.first)
        return repeat(None)

    @property
    def _content(self) -> str:
        """What decides a video's codec."""
        return "composite" if self.background else self.style if self.style in ENCODINGS_OF else "picture"

    def _layers(self, pairs: Iterable[tuple[SegmentedFrame, Frame | None]]) -> Iterator[Layers]:
        picture_at = self.background.player() if self.background else None
        for frame, original in pairs:
            shows_file = self.source.files and self.style in {"overlay", "cutout"}
            profile = images.colour_profile(self.source.files[frame.index]) if shows_file else None
            picture = picture_at(frame.time - (self.source.origin or 0), frame.image.shape) if picture_at else None
            yield Layers(frame, self.style, original, profile, self.background is not None, picture)

    def _write_image(self, layers: Layers) -> None:
        path = self.path if self.suffix else self.path / f"{layers.result.name}.png"
        render = partial(layers.for_image, is_png=path.suffix.lower() == ".png")
        write_result(path, layers.result, self.style, layers.profile, self.overwrite, render)
