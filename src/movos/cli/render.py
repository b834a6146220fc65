"""`movos render`."""

import argparse
from pathlib import Path

from movos.cli.main import plain_failures
from movos.cli.output import add_output_options, plan_outputs, write_results
from movos.errors import BrokenInputError


def main() -> None:
    parser = argparse.ArgumentParser("movos render", description="Make any output from stored or corrected masks.")
    add = parser.add_argument
    add("input", type=Path, metavar="INPUT", help="the video, the folder of frames or the image")
    add("masks", type=Path, metavar="MASKS", help="a folder with a mask for each frame, or one image's mask")
    kind_help = "what the masks' grey levels mean: ids (255 is void), binary (all but 0) or soft (128 and above)"
    add("--masks-kind", choices=("auto", "ids", "binary", "soft"), default="auto", help=kind_help)
    add_output_options(add)
    options = parser.parse_args()

    from movos.io.masks import masks_by_stem
    from movos.io.stored_masks import StoredMasks

    with plain_failures():
        path = options.masks.expanduser()
        read = [path, *(masks_by_stem(path).values() if path.is_dir() else ())]
        if isinstance(output := plan_outputs([options.input], read, options)[options.input], BrokenInputError):
            raise output
        masks = StoredMasks(path, output.source, options.masks_kind)
        write_results(lambda _: masks.results(), options.input, output, options)
