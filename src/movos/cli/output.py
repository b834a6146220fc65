"""What `movos segment` and `movos render` share: the options of an output, its checks, and writing it."""

import argparse
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from movos.cli.main import check_not_interrupted
from movos.errors import BrokenInputError, MovosError, counted, printable

if TYPE_CHECKING:
    from movos import Matting, SegmentedFrame
    from movos.io.outputs import Output
    from movos.tracking.doubts import Doubts

OPTIONS = ("output", "style", "background", "grow", "shrink", "feather", "matting", "start", "end", "overwrite")
_EDGE_OPTIONS = ("grow", "shrink", "feather", "matting")
_MATTED = {"cutout", "matte"}
_OBJECT = "{object}"
_DOUBTS_SHOWN = 6
# Gives every frame's result. It is told whether it will be asked again.
Results = Callable[[bool], "Iterator[SegmentedFrame]"]


def add_output_options(add: Callable[..., object]) -> None:
    output_help = (
        "a folder, .mp4, .mov, .mkv, .webm, .png, .jpg, .json or .txt. With {object} in it, each object gets its own. "
        "For several inputs: a folder, or a path with {name}"
    )
    add("-o", "--output", required=True, metavar="OUT", help=output_help)
    styles = ("masks", "soft", "overlay", "cutout", "matte", "coco", "mot", "yolo")
    add("--as", dest="style", choices=styles, help="what to write (default: by the suffix, such as overlay for .mp4)")
    background_help = "lay the cut-out over this: blur, a colour such as green or '#00b140', a picture or a video"
    add("--background", metavar="BEHIND", help=background_help)
    add("--grow", type=float, metavar="PIXELS", help="move the edge of a cut-out or a matte outwards")
    add("--shrink", type=float, metavar="PIXELS", help="move it inwards")
    add("--feather", type=float, metavar="PIXELS", help="soften it, by so much on either side")
    add("--matting", metavar="W", help="your own weights of the matting network")
    add("--start", metavar="TIME", help="begin here, such as 75.5 or 1:15.5. Frames keep their numbers")
    add("--end", metavar="TIME", help="stop before this time")
    add("--overwrite", action="store_true", help="replace existing files, and remove an earlier run's masks")
    add("--device", default="auto", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add("--engine", default="auto", help="torch, or cuda_graphs (default: OpenVINO on an x86 CPU, else torch)")


def plan_outputs(
    inputs: Sequence[Path], also_read: Iterable[Path], options: argparse.Namespace
) -> "dict[Path, Output | BrokenInputError]":
    """Opens every input and checks every output, so that a mistake shows before the work and not after it."""
    from movos.io.backgrounds import Background
    from movos.io.exports import EXPORTS, Export
    from movos.io.outputs import Output
    from movos.io.sources import open_source
    from movos.io.times import part_of

    background = None if options.background is None else Background.named(options.background)
    plan: dict[Path, Output | BrokenInputError] = {}
    outputs = []
    for path in inputs:
        try:
            source = part_of(open_source(path), options.start, options.end)
        except BrokenInputError as error:
            plan[path] = error
            continue
        name = path.resolve().name if path.is_dir() else path.stem
        place = Path(options.output.replace("{name}", name)).expanduser()
        is_folder = options.output.endswith(("/", os.sep, "{name}", _OBJECT))
        output = Output(source, place, options.style, options.overwrite, is_folder, background)
        by_suffix = {suffix: style for style, suffix in EXPORTS.items() if suffix}
        if (style := options.style or by_suffix.get(output.suffix, "")) in EXPORTS:
            output = Export(source, place, style, options.overwrite, is_folder, background)
            if EXPORTS[style] and not output.suffix:
                output = replace(output, path=place / f"{name}{EXPORTS[style]}", is_folder=False)
        if len(inputs) > 1 and "{name}" not in options.output and output.path == place:
            if output.suffix:
                raise MovosError(f"Several inputs need a folder, or a pattern: 'out/{{name}}{output.suffix}'.")
            if not output.is_one_image:
                output = replace(output, path=place / name, is_folder=True)
        plan[path] = output
        outputs.append(output)
        if _OBJECT in options.output:
            outputs += [each for number in range(1, 255) if (each := _of_object(output, number)).path.exists()]
        _matting_for(output, options)
    _check_places(outputs, [*inputs, *also_read, *(background.files if background else ())])
    return plan


def _check_places(outputs: "Sequence[Output]", inputs: Iterable[Path]) -> None:
    read = {path.expanduser().resolve() for path in inputs}
    read |= {file.resolve() for output in outputs for file in output.source.files}
    for output in outputs:
        if clash := read & {path.resolve() for path in (output.path, *output.files())}:
            raise MovosError(f"{min(clash)} is an input, so nothing is written there. Choose another output.")
        output.check()
    written = Counter(file.resolve() for output in outputs for file in output.files())
    written.update(output.path.resolve() for output in outputs if not (output.suffix or output.is_one_image))
    if twice := [file for file, count in written.items() if count > 1]:
        raise MovosError(f"Two inputs of the same name would both write {twice[0]}. Segment them in separate calls.")


def _of_object(output: "Output", object_id: int) -> "Output":
    return replace(output, path=Path(str(output.path).replace(_OBJECT, str(object_id))))


def _matting_for(output: "Output", options: argparse.Namespace) -> "Matting | None":
    """It also refuses options that would have no effect."""
    from movos import Matting

    given = [name for name in _EDGE_OPTIONS if getattr(options, name) is not None]
    if output.style not in _MATTED:
        if given:
            raise MovosError(f"--{given[0]} is for a soft edge. Add --as cutout, --as matte or a --background.")
        return None
    edge = (options.grow or 0, options.shrink or 0, options.feather or 0)
    return Matting(*edge, options.matting or "matting", options.device, options.engine)


def write_results(results: Results, name: Path, output: "Output", options: argparse.Namespace) -> None:
    """Ends with a line on what was written."""
    from movos.progress import track
    from movos.tracking.doubts import Doubts

    tally, matting = _Tally(Doubts()), _matting_for(output, options)

    def write(frames: "Iterable[SegmentedFrame]", output: "Output") -> None:
        output.write(matting.stream(frames) if matting else frames)

    def shown(label: str, again: bool) -> "Iterator[SegmentedFrame]":
        for frame in track(results(again), label, output.source.count):
            check_not_interrupted()
            yield frame

    if _OBJECT in options.output:
        for _ in map(tally.count, shown(name.name, again=True)):
            pass
        if not tally.objects:
            raise MovosError(f"{name} has no object, so there is no file to write for one.")
        for object_id in sorted(tally.objects):
            frames = (frame.only(object_id) for frame in shown(f"Object {object_id}", again=True))
            write(frames, _of_object(output, object_id))
    else:
        write(map(tally.count, shown(name.name, again=False)), output)
    print(printable(f"{name}: {tally}, written to {output.path}"), flush=True)
    if tally.frames > 1 and tally.doubts.stretches:
        print(f"  Frames worth checking: {tally.worth_checking()}", flush=True)


@dataclass
class _Tally:
    """What the line at the end of each input tells."""

    doubts: "Doubts"
    frames: int = 0
    empty_frames: int = 0
    objects: set[int] = field(default_factory=set)

    def count(self, frame: "SegmentedFrame") -> "SegmentedFrame":
        self.frames += 1
        self.empty_frames += not frame.ids
        self.objects.update(frame.ids)
        self.doubts.note(frame)
        return frame

    def __str__(self) -> str:
        frames, objects = counted(self.frames, "frame"), counted(len(self.objects), "object")
        return f"{frames}, {objects}, {counted(self.empty_frames, 'frame')} without an object"

    def worth_checking(self) -> str:
        """The most doubtful stretches, in order."""
        worst = sorted(self.doubts.stretches, key=lambda each: (each.confidence, each.first - each.last))
        names = []
        for each in sorted(worst[:_DOUBTS_SHOWN], key=lambda each: each.first):
            frames = str(each.first) if each.first == each.last else f"{each.first} to {each.last}"
            names.append(f"{frames} (object {each.object_id})" if len(self.objects) > 1 else frames)
        return ", ".join(names) + (f", and {len(worst) - len(names)} more" if len(worst) > len(names) else "")
