"""The options of `movos segment` that say which objects are meant."""

import argparse
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from movos.errors import MovosError, counted, printable

if TYPE_CHECKING:
    from movos import Timeline

OPTIONS = ("point", "exclude", "box", "mask", "mask_frame", "prompts", "objects")
_PLACE = re.compile(r"(?:(\d+):)?([-\d.,]+)(?:@(\d+))?")
_POINT, _BOX = "[ID:]X,Y[@FRAME]", "[ID:]LEFT,TOP,RIGHT,BOTTOM[@FRAME]"


class Place(NamedTuple):
    object_id: int
    numbers: tuple[float, ...]
    frame: int | None


def add_prompt_options(add: Callable[..., object]) -> None:
    repeated = partial(add, action="append", default=[])
    point_help = (
        "a pixel on the object. Like the next three, it can be repeated. By default, object 1 in the first frame"
    )
    repeated("--point", type=partial(_place, _POINT), metavar=_POINT, help=point_help)
    repeated("--exclude", type=partial(_place, _POINT), metavar=_POINT, help="a pixel that is not on the object")
    repeated("--box", type=partial(_place, _BOX), metavar=_BOX, help="a box around the object")
    repeated("--mask", type=Path, metavar="FILE", help="a mask that marks objects, or a folder of such keyframes")
    frame_help = (
        "the marked frame, from 0, for all masks or for each in turn (default: by the mask's name, or the first)"
    )
    repeated("--mask-frame", type=int, metavar="N", help=frame_help)
    add("--prompts", type=Path, metavar="FILE.json", help="any of these, as a Timeline saves them")
    objects_help = "find the main object, or all that move, each with its id. Any prompts then correct that result"
    add("--objects", choices=["main", "all"], help=objects_help)


def _place(form: str, text: str) -> Place:
    match = _PLACE.fullmatch(re.sub(r"\s*([:,@])\s*", r"\1", text.strip()))
    numbers = match[2].split(",") if match else []
    if not match or len(numbers) != form.count(",") + 1 or not all(re.fullmatch(r"-?\d+(\.\d*)?", x) for x in numbers):
        raise argparse.ArgumentTypeError(f"{text!r} does not have the form {form}")
    return Place(int(match[1] or 1), tuple(map(float, numbers)), None if match[3] is None else int(match[3]))


def prompt_files(options: argparse.Namespace) -> list[Path]:
    """Those that the prompts are read from. It also refuses options that do not go together."""
    if len(options.inputs) > 1 and (given := [name for name in OPTIONS[:-1] if getattr(options, name)]):
        raise MovosError(f"--{given[0]} belongs to one video. Segment each input in a call of its own.")
    if len(options.mask_frame) not in {0, min(1, len(options.mask)), len(options.mask)}:
        raise MovosError("Give one --mask-frame for all masks, or one for each --mask, in the same order.")
    files = [file for path in options.mask for file in _mask_files(path)]
    return [*options.mask, *files, *([options.prompts] if options.prompts else [])]


def _mask_files(path: Path) -> list[Path]:
    from movos.io.masks import masks_by_stem

    if not path.expanduser().is_dir():
        return [path]
    if not (files := list(masks_by_stem(path.expanduser()).values())):
        raise MovosError(f"{path} holds no masks. Give a folder of images that are named after their frames.")
    return files


def add_prompts(timeline: "Timeline", options: argparse.Namespace) -> None:
    """What needs no tracking comes first, so that clicks on other frames correct what it leads to."""
    from movos.io.given_mask import joined_prompts
    from movos.types import Prompt

    timeline.is_automatic = options.objects is not None
    if options.prompts:
        timeline.load(options.prompts)
    masks = joined_prompts(_read_masks(options, timeline))
    drawn = defaultdict[tuple[int, int], dict[str, Any]](dict)
    for option, name in (("point", "points"), ("exclude", "exclude"), ("box", "box")):
        for object_id, numbers, frame in getattr(options, option):
            parts = drawn[timeline.frames.first if frame is None else frame, object_id]
            parts[name] = (*parts.get(name, ()), numbers)
    masked = {(each.frame, each.object_id) for each in masks}
    for (frame, object_id), parts in drawn.items():
        if "box" in parts:
            parts["box"], *others = parts["box"]
            if others or (frame, object_id) in masked:
                raise MovosError(
                    f"Object {object_id} has a box and {'another' if others else 'a mask'} in frame {frame}. "
                    "For a second object, start with its id, as in --box 2:LEFT,TOP,RIGHT,BOTTOM."
                )
    prompts = [Prompt(*place, **parts) for place, parts in drawn.items()]
    timeline.extend(masks + sorted(prompts, key=lambda each: (not each.box, not each.points, each.frame)))


def _read_masks(options: argparse.Namespace, timeline: "Timeline") -> list[Any]:
    from movos.io.given_mask import marked_frame, read_given_mask

    masks, paints = [], list[Any]()
    for path, named_frame in zip(options.mask, cycle(options.mask_frame or [None])):
        for file in _mask_files(path):
            try:
                given = read_given_mask(file, paints)
            except MovosError as error:
                raise MovosError(str(error).replace("The given mask", f"The given mask {file}")) from error
            index = marked_frame(file, timeline.frames.source) if named_frame is None else named_frame
            objects = counted(len(given.prompts(index)), "object")
            print(printable(f"{file}: {objects} on frame {index}, read as {given.reading}"), flush=True)
            masks.append((given, index))
    return masks
