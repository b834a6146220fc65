"""`movos resume`. Each job of a sweep starts through here too."""

import argparse
import os
import sys
from pathlib import Path

from movos.cli import run_folder
from movos.cli.launch import launch, quoted
from movos.cli.migration import migrated_override, stored_config
from movos.cli.schemas import explained_failures
from movos.errors import MovosError
from movos.sweeps.records import CONFIG, RunRecord, SweepRecord


def main() -> None:
    parser = argparse.ArgumentParser("movos resume", description="Go on with a run or a sweep where it stopped.")
    parser.add_argument("folder", type=Path, help="the folder of the run or the sweep")
    folder = parser.parse_args().folder.resolve()
    # Other DDP ranks get this command line, in another working directory.
    sys.argv[1:] = [str(folder)]
    with explained_failures("train"):
        if sweep := SweepRecord.read(folder):
            arguments = [each for each in sweep.arguments if not each.startswith("hydra.sweep.dir=")]
            arguments = list(map(migrated_override, arguments)) if sweep.format == 1 else arguments
            # Hydra wants all overrides in one unbroken run.
            place = next((i for i, each in enumerate(arguments) if "=" in each and each[0] != "-"), len(arguments))
            arguments.insert(place, f"hydra.sweep.dir={quoted(folder)}")
            os.chdir(sweep.directory)
            sys.argv[1:] = arguments
            launch(sweep.command)
            return
        record = RunRecord.read(folder)
        if record is None or not (folder / CONFIG).is_file():
            raise MovosError(f"{folder} holds no run or sweep to go on with. Start it with its own command.")
        os.chdir(record.directory)
        run_folder.execute(stored_config(folder), folder, record.command)


if __name__ == "__main__":
    main()
