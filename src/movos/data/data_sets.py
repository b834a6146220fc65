"""Finding a data set on disk, and the data sets of still images."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, Generic, Protocol, TypeVar

from movos.data.clips import Clip, Still
from movos.errors import MovosError
from movos.files import list_files
from movos.metrics.scoring import SCORINGS, Scoring

Item = TypeVar("Item", Clip, Still)


class Videos(Protocol):
    scoring: Scoring

    def load(self) -> list[Clip]: ...


class Stills(Protocol):
    def load(self) -> list[Still]: ...


class DataSet(ABC, Generic[Item]):
    """Lies at `root` if that is given, and otherwise in `data` under one of its usual names."""

    title: ClassVar[str]
    usual_names: ClassVar[tuple[str, ...]]
    source: ClassVar[str]
    option: ClassVar[str]

    def __init__(self, data: str | Path = "data", root: str | Path | None = None) -> None:
        places = [Path(root)] if root else [Path(data) / name for name in self.usual_names]
        places = [place.expanduser() for place in places]
        self.root = next((place for place in places if self._lies_at(place)), places[0])

    def _lies_at(self, place: Path) -> bool:
        return place.is_dir()

    def load(self) -> list[Item]:
        if self.root.is_dir() and (items := self._find()):
            return items
        raise MovosError(self._not_found())

    def _not_found(self) -> str:
        return (
            f"{self.title} was not found in {self.root}. Get it from {self.source} and unpack it there, or say where "
            f"it is with paths.data=DIR or {self.option}=DIR. `movos data` lists what is present."
        )

    @abstractmethod
    def _find(self) -> list[Item]: ...


class VideoSet(DataSet[Clip]):
    scoring = SCORINGS["nonempty"]


def read_lines(path: Path) -> list[str]:
    """The non-blank lines of a list of names, and none if there is no such file."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines() if path.is_file() else []
    except UnicodeDecodeError as error:
        raise MovosError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    return [line.strip() for line in lines if line.strip()]


def pair_stills(images: Path, masks: Path, has_instances: bool = False) -> list[Still]:
    """Pairs by name. Some releases of DUTS have PNG strays among the images, and images with no mask."""
    by_stem = {path.stem: path for path in list_files(masks, {".png"})}
    paired = [path for path in list_files(images, {".jpg"}) if path.stem in by_stem]
    return [Still(path, by_stem[path.stem], has_instances, "ids" if has_instances else "soft") for path in paired]


class Duts(DataSet[Still]):
    """Both halves of DUTS, as the paper trains on them. Nothing here reports a score on DUTS."""

    title = "DUTS"
    usual_names = ("DUTS",)
    source = "http://saliencydetection.net/duts"
    option = "paths.duts"

    def _find(self) -> list[Still]:
        return pair_stills(self.root / "JPEGImages", self.root / "Annotations") or [
            still
            for half in ("DUTS-TR", "DUTS-TE")
            for still in pair_stills(self.root / half / f"{half}-Image", self.root / half / f"{half}-Mask")
        ]


class PascalVoc(DataSet[Still]):
    """The images with instance masks."""

    title = "Pascal VOC"
    usual_names = ("VOC2012", "VOCdevkit/VOC2012", "VOC2007", "VOCdevkit/VOC2007")
    source = "http://host.robots.ox.ac.uk/pascal/VOC"
    option = "paths.voc"

    def _find(self) -> list[Still]:
        return pair_stills(self.root / "JPEGImages", self.root / "SegmentationObject", has_instances=True)
