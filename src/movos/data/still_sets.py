"""The data sets of still pictures."""

from pathlib import Path

from movos.data.clips import Still
from movos.data.data_set import DataSet
from movos.files import list_files


def pair_stills(images: Path, masks: Path, has_instances: bool = False) -> list[Still]:
    """Pairs by name. Some releases of DUTS have PNG strays among the images, and pictures with no mask."""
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
    """The pictures with instance masks."""

    title = "Pascal VOC"
    usual_names = ("VOC2012", "VOCdevkit/VOC2012", "VOC2007", "VOCdevkit/VOC2007")
    source = "http://host.robots.ox.ac.uk/pascal/VOC"
    option = "paths.voc"

    def _find(self) -> list[Still]:
        return pair_stills(self.root / "JPEGImages", self.root / "SegmentationObject", has_instances=True)
