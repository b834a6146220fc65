"""`movos score`."""

import argparse
import json
from pathlib import Path

from movos.cli.failures import plain_failures
from movos.io.masks import READINGS
from movos.metrics.scoring import SCORINGS


def main() -> None:
    parser = argparse.ArgumentParser("movos score", description="Score masks with J and F. Files are paired by name.")
    parser.add_argument("predictions", type=Path, help="a folder of masks, or of sequences of masks")
    parser.add_argument("truth", type=Path, help="the same for the true masks")
    parser.add_argument(
        "--protocol",
        choices=SCORINGS,
        default="davis16",
        help="davis16 (default) leaves out a sequence's first and last frame, davis17 also scores each object apart, "
        "late_objects does so from where each first shows, nonempty counts the frames with an object, "
        "and all counts all",
    )
    parser.add_argument("--only-predicted", action="store_true", help="leave out sequences that have no prediction")
    for option in ("--predicted-masks", "--true-masks"):
        parser.add_argument(
            option,
            choices=READINGS,
            default="auto",
            help="what their grey levels mean: ids (255 is void), binary (all but 0) or soft (128 and above)",
        )
    parser.add_argument("--json", action="store_true", help="print fractions as JSON, with each frame's J and F")
    options = parser.parse_args()

    from movos.metrics.folders import score_folders
    from movos.metrics.report import print_report

    with plain_failures():
        scoring, readings = SCORINGS[options.protocol], (options.predicted_masks, options.true_masks)
        report = score_folders(options.predictions, options.truth, scoring, options.only_predicted, readings)
    if options.json:
        print(json.dumps(report))
    else:
        print_report(report)


if __name__ == "__main__":
    main()
