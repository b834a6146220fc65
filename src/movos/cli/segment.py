"""`movos segment`."""

import argparse
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from movos.cli.main import plain_failures
from movos.cli.output import OPTIONS as OUTPUT_OPTIONS
from movos.cli.output import add_output_options, plan_outputs, write_results
from movos.cli.prompts import OPTIONS as PROMPT_OPTIONS
from movos.cli.prompts import add_prompt_options, add_prompts, prompt_files
from movos.errors import BrokenInputError, MovosError

if TYPE_CHECKING:
    from movos import Segmenter
    from movos.io.outputs import Output

# The options that are not `Segmenter`'s.
_FOR_THE_COMMAND = {"inputs", *OUTPUT_OPTIONS, *PROMPT_OPTIONS}


def add_config_options(add: Callable[..., object]) -> None:
    overrides_help = "any option of a method, as `movos eval` takes it, such as tta=flip. It can be repeated"
    add("--set", dest="overrides", action="append", default=[], metavar="KEY=VALUE", help=overrides_help)
    add("--config-dir", type=Path, metavar="DIR", help="a folder with your own config groups")


def parse_arguments(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("movos segment", description="Find or track objects, and write their masks.")
    add = parser.add_argument
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="a video, a folder of frames or one image")
    add_output_options(add)
    preset_help = "fast, or best, which is more accurate and several times slower (default: fast, and best for prompts)"
    add("--preset", help=preset_help)
    add("--weights", metavar="W", help="your own weights, or an authors' checkpoint")
    add_prompt_options(add)
    add("--crf", help="unary, pairwise or higher_order: refine the masks, or propagate a prompt, with the CRF")
    add("--protocol", default="selection", help="flow, image, or another of the six (default: selection)")
    add("--flow", help="dis or raft (default: what the weights were trained with)")
    add("--precision", default="auto", help="float32, bfloat16 or int8 (default: the fastest that the hardware has)")
    add_config_options(add)
    return parser.parse_args(arguments)


def segment(segmenter: "Segmenter", path: Path, output: "Output", options: argparse.Namespace) -> None:
    timeline = segmenter.open(output.source)
    add_prompts(timeline, options)
    write_results(timeline.propagate, path, output, options)


def main() -> None:
    options = parse_arguments()
    # Pillow's guard warns of a phone's 108 megapixels, and movos has a limit of its own.
    warnings.filterwarnings("ignore", ".*decompression bomb")
    with plain_failures():
        plan = plan_outputs(options.inputs, prompt_files(options), options)

        from movos import Segmenter

        own = {name: value for name, value in vars(options).items() if name not in _FOR_THE_COMMAND}
        segmenter = Segmenter(**own, objects=options.objects or "main")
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
