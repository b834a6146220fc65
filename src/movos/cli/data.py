"""`movos data`."""

import argparse
import os
from typing import Any

from movos.data.clips import Clip
from movos.data.data_sets import DataSet, Davis, Davis2017, Duts, Fbms, LongVideos, PascalVoc, YouTubeObjects
from movos.errors import MovosError


def describe(data_set: DataSet[Any], expected: dict[str, int]) -> str:
    """Says whether the set is whole, by its published counts."""
    if not data_set.root.is_dir():
        return f"missing: get it from {data_set.source} and unpack it as {data_set.root}"
    try:
        items = data_set.load()
    except MovosError as error:
        return f"broken: {error}"
    clips = [item for item in items if isinstance(item, Clip)]
    found = {"images": len(items), "sequences": len(clips), "frames": sum(len(clip.frames) for clip in clips)}
    counts = ", ".join(f"{found[unit]} of {count} {unit}" for unit, count in expected.items())
    if all(found[unit] >= count for unit, count in expected.items()):
        return f"whole: {counts} in {data_set.root}"
    return f"partial: {counts} in {data_set.root}. The whole set is at {data_set.source}"


def main() -> None:
    parser = argparse.ArgumentParser("movos data", description="Show which data sets are present and whole.")
    folder_help = "where the data sets are, as DIR or paths.data=DIR (default: $MOVOS_DATA, else data)"
    parser.add_argument("folder", nargs="?", default=os.environ.get("MOVOS_DATA", "data"), help=folder_help)
    folder = parser.parse_args().folder.removeprefix("paths.data=")
    voc = PascalVoc(folder)
    sets: list[tuple[DataSet[Any], dict[str, int]]] = [
        (Davis(folder, split="trainval"), {"sequences": 50, "frames": 3455}),
        (Davis2017(folder), {"sequences": 30}),
        (Duts(folder), {"images": 15572}),
        (Fbms(folder), {"sequences": 30}),
        (YouTubeObjects(folder), {"sequences": 126}),
        (LongVideos(folder), {"sequences": 3}),
        (voc, {"images": 632 if voc.root.name == "VOC2007" else 2913}),
    ]
    for data_set, expected in sets:
        print(f"{data_set.title:<17}{describe(data_set, expected)}")
