"""Labels for other tools: COCO, MOT and YOLO. Each is written as a stream, and appears only when it is whole."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from PIL import Image

from movos.errors import MovosError
from movos.files import list_files, replacing, writing_to
from movos.io.image_writer import SIGNATURE, is_signed
from movos.io.outputs import Output
from movos.io.run_lengths import compressed, run_lengths
from movos.parallel import ordered_map
from movos.types import SegmentedFrame

# The suffix of each export. YOLO's is a folder.
EXPORTS = {"coco": ".json", "mot": ".txt", "yolo": ""}
_CLASS = "object"
_IMAGES, _LABELS, _DESCRIPTION = Path("images/train"), Path("labels/train"), Path("data.yaml")


@dataclass(frozen=True)
class Export(Output):
    """Its `chosen_style` is one of `EXPORTS`."""

    @property
    def is_one_image(self) -> bool:
        return False

    def files(self) -> list[Path]:
        if self.suffix:
            return [self.path]
        there = [*list_files(self.path / _IMAGES, {".jpg"}), *list_files(self.path / _LABELS, {".txt"})]
        return [self.path / _DESCRIPTION, *there]

    def _check_format(self) -> None:
        if self.suffix != EXPORTS[self.style]:
            place = f"a {EXPORTS[self.style]} file" if EXPORTS[self.style] else "a folder"
            raise MovosError(f"--as {self.style} writes {place}, and not {self.path.name}.")
        if not self.suffix and (
            foreign := [each for each in self.files() if each.exists() and not self._is_ours(each)]
        ):
            raise MovosError(f"{foreign[0]} belongs to another data set. Choose an empty folder.")

    def write(self, frames: Iterable[SegmentedFrame]) -> int:
        numbers = count()
        frames = (frame for frame, _ in zip(frames, numbers, strict=False))
        with self._claimed():
            self.check()
            if self.style == "yolo":
                self._write_yolo(frames)
            else:
                with replacing(self.path, self.overwrite) as scratch, scratch.open("w", encoding="utf-8") as file:
                    if self.style == "coco":
                        self._write_coco(frames, file)
                    else:
                        file.writelines(line for frame in frames for line in _mot_lines(frame))
        return next(numbers)

    def _write_coco(self, frames: Iterable[SegmentedFrame], file: IO[str]) -> None:
        head = {"info": {"description": SIGNATURE}, "licenses": [], "categories": [{"id": 1, "name": _CLASS}]}
        file.write(f'{json.dumps(head)[:-1]},\n"annotations": [')
        numbers = count(1)
        with tempfile.TemporaryFile("w+", dir=self.path.parent) as images:
            for frame in frames:
                height, width = frame.image.shape[:2]
                name = self.source.files[frame.index].name if self.source.files else f"{frame.name}.jpg"
                image = {"id": frame.index + 1, "file_name": name, "width": width, "height": height}
                images.write(("," if images.tell() else "") + "\n" + json.dumps(image | {"frame_id": frame.index}))
                for found in frame.objects:
                    left, top, right, bottom = found.box
                    annotation = {
                        "id": (number := next(numbers)),
                        "image_id": image["id"],
                        "category_id": 1,
                        "track_id": found.id,
                        "bbox": [left, top, right - left, bottom - top],
                        "area": int(np.count_nonzero(found.mask)),
                        "score": round(found.confidence, 4),
                        "iscrowd": 0,
                        "segmentation": {"size": [height, width], "counts": compressed(run_lengths(found.mask))},
                    }
                    file.write(("," if number > 1 else "") + "\n" + json.dumps(annotation))
            file.write('\n],\n"images": [')
            images.seek(0)
            shutil.copyfileobj(images, file)
        file.write("\n]}\n")

    def _write_yolo(self, frames: Iterable[SegmentedFrame]) -> None:
        with writing_to(self.path), tempfile.TemporaryDirectory(prefix=".", dir=self.path) as folder:
            scratch = Path(folder)
            for part in (_IMAGES, _LABELS):
                (scratch / part).mkdir(parents=True)

            def write_frame(frame: SegmentedFrame) -> None:
                Image.fromarray(frame.image).save(
                    scratch / _IMAGES / f"{frame.name}.jpg", quality=95, comment=SIGNATURE
                )
                (scratch / _LABELS / f"{frame.name}.txt").write_text("".join(_yolo_lines(frame)))

            for _ in ordered_map(write_frame, frames, 2):
                pass
            splits = f"train: {_IMAGES.as_posix()}\nval: {_IMAGES.as_posix()}"
            (scratch / _DESCRIPTION).write_text(f"# {SIGNATURE}\n{splits}\nnames:\n  0: {_CLASS}\n")
            self.check()
            for earlier in self.files():
                earlier.unlink(missing_ok=True)
            # The description comes last, so it marks a whole data set.
            for file in [*scratch.glob("*/*/*"), scratch / _DESCRIPTION]:
                (place := self.path / file.relative_to(scratch)).parent.mkdir(parents=True, exist_ok=True)
                file.replace(place)

    def _is_ours(self, file: Path) -> bool:
        if file.name == _DESCRIPTION.name:
            return SIGNATURE.encode() in file.read_bytes()
        return is_signed(self.path / _IMAGES / f"{file.stem}.jpg")


def _mot_lines(frame: SegmentedFrame) -> Iterator[str]:
    """MOTChallenge counts frames and pixels from 1."""
    for found in frame.objects:
        left, top, right, bottom = found.box
        box = f"{left + 1},{top + 1},{right - left},{bottom - top}"
        yield f"{frame.index + 1},{found.id},{box},{found.confidence:.4f},-1,-1,-1\n"


def _yolo_lines(frame: SegmentedFrame) -> Iterator[str]:
    for found in frame.objects:
        # A quarter of a pixel on, so that readers who round and readers who round down get the same pixel.
        corners = (_one_polygon(found.mask) + 0.25) / found.mask.shape[::-1]
        yield "0 " + " ".join(f"{each:.6f}" for each in corners.ravel()) + "\n"


def _one_polygon(mask: np.ndarray) -> np.ndarray:
    """(N, 2) corners. YOLO has one polygon an object, so its parts and holes are joined by lines of no width."""
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    polygon, *others = sorted((each[:, 0] for each in outlines), key=len, reverse=True)
    for other in others:
        own = np.abs(polygon - other[0]).sum(1).argmin()
        other = np.roll(other, -np.abs(other - polygon[own]).sum(1).argmin(), axis=0)
        polygon = np.concatenate([polygon[: own + 1], other, other[:1], polygon[own:]])
    # With two corners, readers would take it for a box.
    return np.concatenate([polygon, polygon[-1:].repeat(max(3 - len(polygon), 0), axis=0)])
