"""`movos segment`."""

import argparse
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from movos.cli.main import check_not_interrupted, plain_failures
from movos.cli.prompts import OPTIONS as PROMPT_OPTIONS
from movos.cli.prompts import add_prompt_options, add_prompts, prompt_files
from movos.errors import BrokenInputError, MovosError, counted, printable

if TYPE_CHECKING:
    from movos import SegmentedFrame, Segmenter
    from movos.io.outputs import Output
    from movos.tracking.doubts import Doubts

_DOUBTS_SHOWN = 6
# The options that are not `Segmenter`'s.
_FOR_THE_COMMAND = {"inputs", "output", "style", "start", "end", "overwrite", *PROMPT_OPTIONS}


def add_config_options(add: Callable[..., object]) -> None:
    overrides_help = "any option of a method, as `movos eval` takes it, such as tta=flip. It can be repeated"
    add("--set", dest="overrides", action="append", default=[], metavar="KEY=VALUE", help=overrides_help)
    add("--config-dir", type=Path, metavar="DIR", help="a folder with your own config groups")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("movos segment", description="Find or track objects, and write their masks.")
    add = parser.add_argument
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="a video, a folder of frames or one image")
    output_help = "a folder, .mp4, .mov, .mkv, .webm, .png or .jpg. For several inputs: a folder, or a path with {name}"
    add("-o", "--output", required=True, metavar="OUT", help=output_help)
    styles = ("masks", "soft", "overlay", "cutout")
    add("--as", dest="style", choices=styles, help="what to write (default: overlay for a video, else masks)")
    preset_help = "fast, or best, which is more accurate and several times slower (default: fast, and best for prompts)"
    add("--preset", help=preset_help)
    add("--weights", metavar="W", help="your own weights, or an authors' checkpoint")
    add_prompt_options(add)
    add("--start", metavar="TIME", help="begin here, such as 75.5 or 1:15.5. Frames keep their numbers")
    add("--end", metavar="TIME", help="stop before this time")
    add("--crf", help="unary, pairwise or higher_order: refine the masks, or propagate a prompt, with the CRF")
    add("--protocol", default="selection", help="flow, image, or another of the six (default: selection)")
    add("--flow", help="dis or raft (default: what the weights were trained with)")
    add("--device", default="auto", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add("--precision", default="auto", help="float32, bfloat16 or int8 (default: the fastest that the hardware has)")
    add("--engine", default="auto", help="torch, or cuda_graphs (default: OpenVINO on an x86 CPU, else torch)")
    add_config_options(add)
    add("--overwrite", action="store_true", help="replace existing files, and remove an earlier run's masks")
    return parser.parse_args()


def plan_outputs(options: argparse.Namespace) -> "dict[Path, Output | BrokenInputError]":
    """Opens every input and checks every output, so that a mistake shows before the work and not after it."""
    from movos.io.outputs import Output
    from movos.io.sources import open_source
    from movos.io.times import part_of

    read = {path.expanduser().resolve() for path in (*options.inputs, *prompt_files(options))}
    plan: dict[Path, Output | BrokenInputError] = {}
    outputs = []
    for path in options.inputs:
        try:
            source = part_of(open_source(path), options.start, options.end)
        except BrokenInputError as error:
            plan[path] = error
            continue
        name = path.resolve().name if path.is_dir() else path.stem
        place = Path(options.output.replace("{name}", name)).expanduser()
        is_folder = options.output.endswith(("/", os.sep, "{name}"))
        output = Output(source, place, options.style, options.overwrite, is_folder)
        if len(options.inputs) > 1 and "{name}" not in options.output:
            if output.suffix:
                raise MovosError(f"Several inputs need a folder, or a pattern: 'out/{{name}}{output.suffix}'.")
            if not output.is_one_image:
                output = replace(output, path=place / name, is_folder=True)
        plan[path] = output
        outputs.append(output)

    read |= {file.resolve() for output in outputs for file in output.source.files}
    for output in outputs:
        if clash := read & {path.resolve() for path in (output.path, *output.files())}:
            raise MovosError(f"{min(clash)} is an input, so nothing is written there. Choose another output.")
        output.check()
    written = Counter(file.resolve() for output in outputs for file in output.files())
    written.update(output.path.resolve() for output in outputs if not (output.suffix or output.is_one_image))
    if twice := [file for file, count in written.items() if count > 1]:
        raise MovosError(f"Two inputs of the same name would both write {twice[0]}. Segment them in separate calls.")
    return plan


@dataclass
class Tally:
    """What the line at the end of each input tells."""

    doubts: "Doubts"
    frames: int = 0
    empty_frames: int = 0
    objects: set[int] = field(default_factory=set)

    def count(self, frames: "Iterable[SegmentedFrame]") -> "Iterator[SegmentedFrame]":
        for frame in frames:
            check_not_interrupted()
            self.frames += 1
            self.empty_frames += not frame.ids
            self.objects.update(frame.ids)
            self.doubts.note(frame)
            yield frame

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


def segment(segmenter: "Segmenter", path: Path, output: "Output", options: argparse.Namespace) -> None:
    from movos.progress import track
    from movos.tracking.doubts import Doubts

    timeline, tally = segmenter.open(output.source), Tally(Doubts())
    add_prompts(timeline, options)
    output.write(tally.count(track(timeline.propagate(keep=False), path.name, output.source.count)))
    print(printable(f"{path}: {tally}, written to {output.path}"), flush=True)
    if tally.frames > 1 and tally.doubts.stretches:
        print(f"  Frames worth checking: {tally.worth_checking()}", flush=True)


def main() -> None:
    options = parse_arguments()
    # Pillow's guard warns of a phone's 108 megapixels, and movos has a limit of its own.
    warnings.filterwarnings("ignore", ".*decompression bomb")
    with plain_failures():
        plan = plan_outputs(options)

        from movos import Segmenter

        segmenter = Segmenter(**{name: value for name, value in vars(options).items() if name not in _FOR_THE_COMMAND})
        failures: list[str] = []
        for path, output in plan.items():
            try:
                if isinstance(output, BrokenInputError):
                    raise output
                segment(segmenter, path, output, options)
            except MovosError as error:
                if str(error) in failures:  # Then it is no fault of one input, and the others would fail too.
                    break
                failures.append(str(error))
        if failures:
            raise MovosError(" ".join(failures))
