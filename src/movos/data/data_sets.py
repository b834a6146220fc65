"""The data sets of videos and of stills. Each reads both its original download and TMO's repack."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import ClassVar, Generic, Protocol, TypeVar

import numpy as np

from movos.data.clips import Clip, Still, frame_number, pair_clip, sparse_repacked_clip
from movos.errors import MovosError
from movos.files import list_files, list_folders
from movos.io.images import images_by_stem, open_upright
from movos.io.masks import READINGS, MaskReader, masks_by_stem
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


class Davis(VideoSet):
    """The sequences of DAVIS 2016, from the download of 2016 or of 2017."""

    title = "DAVIS 2016"
    usual_names: ClassVar[tuple[str, ...]] = ("DAVIS", "DAVIS2016", "DAVIS-2016")
    source = "https://davischallenge.org/davis2016/code.html"
    option = "paths.davis"
    scoring = SCORINGS["davis16"]
    # In the download of 2017 the masks have a palette, which needs no reading.
    reading = "binary"
    annotations = "Annotations"

    def __init__(self, data: str | Path = "data", root: str | Path | None = None, split: str = "val") -> None:
        super().__init__(data, root)
        if split not in {"train", "val", "trainval"}:
            raise MovosError(f"DAVIS has no split {split!r}. Choose train, val or trainval.")
        self.split = split

    def _find(self) -> list[Clip]:
        names = [name for split in ("train", "val") if split in self.split for name in self._names(split)]
        if not names and (self.root / "JPEGImages/480p").is_dir():
            raise MovosError(f"{self.root / 'ImageSets'} has no {self.split} list of {self.title}. Unpack it.")
        clips = []
        for name in sorted(names):
            frames, masks, flows = (
                self.root / each / "480p" / name for each in ("JPEGImages", self.annotations, "JPEGFlows")
            )
            clips.append(clip := pair_clip(name, frames, images_by_stem(masks), flows, reading=self.reading))
            # Every frame is annotated, so a gap is a broken download, and would shift the scores.
            if clip.frames.keys() != images_by_stem(masks).keys():
                raise MovosError(f"{clip.name} in {self.root} lacks frames or masks. Unpack the data set again.")
        return clips

    def _names(self, split: str) -> set[str]:
        pairs = read_lines(self.root / f"ImageSets/480p/{split}.txt")
        names = {PureWindowsPath(pair.split()[0]).parent.name or pair for pair in pairs}
        return names or set(read_lines(self.root / f"ImageSets/2016/{split}.txt"))


class Davis2017(Davis):
    """Several objects a sequence, each scored apart."""

    title = "DAVIS 2017"
    usual_names = ("DAVIS2017", "DAVIS-2017", "DAVIS")
    source = "https://davischallenge.org/davis2017/code.html"
    option = "paths.davis17"
    scoring = SCORINGS["davis17"]
    reading = "ids"

    def _lies_at(self, place: Path) -> bool:
        """Both downloads unpack as `DAVIS`."""
        return place.is_dir() and (place.name != "DAVIS" or (place / "ImageSets/2017").is_dir())

    def _names(self, split: str) -> set[str]:
        return set(read_lines(self.root / f"ImageSets/2017/{split}.txt"))


class Davis2017Unsupervised(Davis2017):
    """The same videos, with the objects that catch the eye. A method has to find them."""

    title = "DAVIS 2017, unsupervised"
    scoring = SCORINGS["davis17_unsupervised"]
    annotations = "Annotations_unsupervised"


class Fbms(VideoSet):
    """The test set of FBMS-59."""

    title = "FBMS"
    usual_names = ("FBMS", "FBMS-59", "FBMS59")
    source = "https://lmb.informatik.uni-freiburg.de/resources/datasets"
    option = "paths.fbms"

    def _find(self) -> list[Clip]:
        original = [self._original_clip(folder) for folder in list_folders(self.root / "Testset")]
        if original:
            return original
        # TMO's repack has a folder for each split.
        root = self.root / "TestSet" if (self.root / "TestSet").is_dir() else self.root
        return [sparse_repacked_clip(root, folder.name, frame_number) for folder in list_folders(root / "JPEGImages")]

    @staticmethod
    def _original_clip(folder: Path) -> Clip:
        coloured = [path for path in list_files(folder / "GroundTruth", {".ppm"}) if "PROB" not in path.name]
        masks = {path.stem: path for path in coloured or list_files(folder / "GroundTruth", {".pgm"})}
        return replace(pair_clip(folder.name, folder, masks, key=frame_number), mask_reader=read_fbms_mask)


def read_fbms_mask(path: Path) -> np.ndarray:
    """Colours on white, or greys on black. Two sequences need a cut of their own to get the usual objects."""
    grey = np.asarray(open_upright(path).convert("L")) / 255
    cut = {"marple2": 0.4, "marple7": 0.05}.get(path.parent.parent.name, 0.1)
    return (grey > cut) & ((grey <= 0.99) | (path.suffix != ".ppm"))


class YouTubeObjects(VideoSet):
    """Clips are named `CLASS/VIDEO`, which is what gives scores by class."""

    title = "YouTube-Objects"
    usual_names = ("YouTube-Objects", "YouTubeObjects", "YTOBJ")
    source = "https://data.vision.ee.ethz.ch/cvl/youtube-objects"
    option = "paths.youtube_objects"

    def _find(self) -> list[Clip]:
        clips = [
            sparse_repacked_clip(self.root, f"{kind.name}/{video.name}", frame_number, "soft")
            for kind in list_folders(self.root / "JPEGImages")
            for video in list_folders(kind)
        ]
        clips = clips or [
            self._original_clip(shot)
            for kind in list_folders(self.root / "youtube_masks")
            for video in list_folders(kind / "data")
            for shot in list_folders(video / "shots")
        ]
        return [replace(clip, stretches_masks=True) for clip in clips]

    def _original_clip(self, shot: Path) -> Clip:
        relative = shot.relative_to(self.root / "youtube_masks")
        kind, _, video, _, _ = relative.parts
        name = f"{kind}/{video}" if len(list_folders(shot.parent)) == 1 else f"{kind}/{video}_{shot.name}"
        labels = images_by_stem(shot / "labels")
        return pair_clip(name, self.root / relative, labels, key=frame_number, reading="soft")


class LongVideos(VideoSet):
    title = "Long-Videos"
    usual_names = ("Long-Videos", "LongVideos", "long_videos", "LVID")
    source = "https://www.kaggle.com/datasets/gvclsu/long-videos"
    option = "paths.long_videos"

    def _find(self) -> list[Clip]:
        found = [folder.name for folder in list_folders(self.root / "JPEGImages")]
        return [sparse_repacked_clip(self.root, name) for name in read_lines(self.root / "videos.txt") or found]


class FolderSet(VideoSet):
    """The user's own `frames` and `masks` folders, each flat or with a folder for each sequence.

    `JPEGImages` and `Annotations` do as well. `scoring` names one of `SCORINGS`, and `masks` one of `READINGS`.
    """

    usual_names = ("custom",)

    def __init__(
        self, data: str | Path = "data", root: str | Path | None = None, scoring: str = "all", masks: str = "auto"
    ) -> None:
        super().__init__(data, root)
        if scoring not in SCORINGS:
            raise MovosError(f"Unknown scoring {scoring!r}. Choose from {', '.join(SCORINGS)}.")
        if masks not in READINGS:
            raise MovosError(f"Unknown kind of masks {masks!r}. Choose from {', '.join(READINGS)}.")
        self.scoring, self.reading = SCORINGS[scoring], masks

    def _not_found(self) -> str:
        return f"There is no folder {self.root / 'frames'}. Lay videos out as frames/SEQUENCE/ and masks/SEQUENCE/."

    def _find(self) -> list[Clip]:
        for frames, masks in (("frames", "masks"), ("JPEGImages", "Annotations")):
            if (self.root / frames).is_dir():
                names = [folder.name for folder in list_folders(self.root / frames)] or [""]
                # A sequence with masks alone is listed too, to be refused for its missing frames.
                names += [each.name for each in list_folders(self.root / masks) if names[0] and each.name not in names]
                return [self._clip(name, self.root / frames / name, self.root / masks / name) for name in names]
        return []

    def _clip(self, name: str, frames: Path, mask_folder: Path) -> Clip:
        masks = masks_by_stem(mask_folder)
        clip = pair_clip(name or self.root.resolve().name, frames, masks, self.root / "JPEGFlows" / name)
        if strays := [path for stem, path in masks.items() if stem not in clip.frames]:
            raise MovosError(
                f"{len(strays)} of the masks of {clip.name}, such as {strays[0]}, have no frame of that name in "
                f"{frames}. Give each mask its frame's name, or remove it."
            )
        reader = MaskReader(list(masks.values()), self.reading, "benchmark.masks=KIND or data.videos.masks=KIND")
        # Reading all now, in order, numbers the colours alike in every process, and refuses before any work is done.
        for path in masks.values():
            reader(path)
        return replace(clip, mask_reader=reader)


def split_held_out(clips: Sequence[Clip], every: int | None) -> tuple[list[Clip], list[Clip]]:
    """The clips to train on, and the held-out ones: the second, and each `every`-th after it."""
    if every is not None and every < 2:
        raise MovosError(f"Holding out one sequence in {every} leaves none to train on. Use 2 or more, or null.")
    held_out = list(clips[1::every]) if every else []
    return [clip for clip in clips if clip not in held_out], held_out


class HeldOut:
    """The held-out part of `videos`, as a benchmark."""

    def __init__(self, videos: Videos, every: int) -> None:
        self.videos, self.every, self.scoring = videos, every, videos.scoring

    def load(self) -> list[Clip]:
        return split_held_out(self.videos.load(), self.every)[1]
