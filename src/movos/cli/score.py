"""`movos score`."""

import argparse
import json
from pathlib import Path

from movos.cli.main import plain_failures
from movos.io.masks import READINGS
from movos.metrics.scoring import SCORINGS


def main() -> None:
    parser = argparse.ArgumentParser("movos score", description="Score masks with J and F. Files are paired by name.")
    parser.add_argument("predictions", type=Path, help="a folder of masks, or of sequences of masks")
    parser.add_argument("truth", type=Path, help="the same for the true masks")
    protocol_help = "the frames and objects that count (default: davis16, which leaves out the first and last frame)"
    parser.add_argument("--protocol", choices=SCORINGS, default="davis16", help=protocol_help)
    parser.add_argument("--only-predicted", action="store_true", help="leave out sequences that have no prediction")
    kind_help = "what their grey levels mean: ids (255 is void), binary (all but 0) or soft (128 and above)"
    for option in ("--predicted-masks", "--true-masks"):
        parser.add_argument(option, choices=READINGS, default="auto", help=kind_help)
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
