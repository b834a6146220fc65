"""The `movos` command. It imports a command only to run it, so `--help` is instant."""

import argparse
import io
import re
import runpy
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from threading import Event

from movos.errors import MovosError, printable

COMMANDS = {
    "segment": "find the main object in a video, a folder of frames or an image",
    "ui": "open a video in the browser: click, correct and export",
    "render": "make any output from stored or corrected masks",
    "score": "score a folder of masks against the ground truth",
    "train": "train a network (Hydra overrides, such as +exp=tmo_mitb1)",
    "eval": "score weights on a benchmark (Hydra overrides, such as weights=W protocol=flow)",
    "resume": "go on with a run or a sweep where it stopped",
    "flow": "precompute the optical flow of a data set (Hydra overrides, such as flow=raft)",
    "data": "show which data sets are present and whole",
    "table": "turn a sweep into tables and plots",
    "report": "show where a run fails, or how two runs differ",
    "export": "write a network as ONNX, with preprocessing and selection inside",
    "bench": "measure speed on this machine",
}
_interrupted = Event()


def main() -> None:
    commands = "".join(f"  {name:<9}{summary}\n" for name, summary in COMMANDS.items())
    description = f"Video object segmentation: get an object's mask in every frame.\n\ncommands:\n{commands}"
    usage, example = "movos COMMAND [ARGUMENTS]", "example: movos segment clip.mp4 -o out.mp4"
    parser = argparse.ArgumentParser("movos", usage, description, example, [], argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="see `movos COMMAND --help`")
    command = parser.parse_args(sys.argv[1:2]).command
    del sys.argv[1]
    if command in {"segment", "render"}:
        # As Ctrl-C does, a plain kill then removes the unfinished file.
        signal.signal(signal.SIGTERM, _interrupt)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _interrupt)
    if command in {"train", "eval", "resume"}:
        # Lightning starts the other DDP ranks by running the main module again, so the command must be that module.
        runpy.run_module(f"movos.cli.{command}", run_name="__main__", alter_sys=True)
    else:
        import_module(f"movos.cli.{command}").main()


def _interrupt(*_: object) -> None:
    _interrupted.set()
    raise KeyboardInterrupt


def check_not_interrupted() -> None:
    """PyAV swallows an interrupt that comes while it opens a file."""
    if _interrupted.is_set():
        raise KeyboardInterrupt


@contextmanager
def plain_failures() -> Iterator[None]:
    """Where the user can fix the cause, a command ends with one message and a non-zero exit."""
    # A name that the output's encoding lacks, as in a pipe on Windows, is no reason to fail.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        # Hydra wraps what a job raises.
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, MovosError | OSError):
            cause = cause.__cause__
        if cause is None:
            raise
        # A DataLoader puts its worker's traceback before the message.
        message = re.split(r"movos\.errors\.\w+: ", str(cause))[-1].strip()
        sys.exit(f"movos: error: {printable(message)}")
