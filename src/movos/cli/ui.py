"""`movos ui`."""

import argparse
import secrets
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from movos.cli.main import plain_failures
from movos.cli.output import Results, plan_outputs, write_results
from movos.cli.prompts import prompt_files
from movos.cli.segment import parse_arguments
from movos.errors import BrokenInputError


def exporter(runtime: Sequence[str], arguments: Sequence[str]) -> Callable[[Results], None]:
    """The page exports through the command's own options, so the line that it shows gives the same result."""
    options = parse_arguments([*arguments, *runtime])
    ((path, output),) = plan_outputs(options.inputs, prompt_files(options), options).items()
    if isinstance(output, BrokenInputError):
        raise output
    return partial(write_results, name=path, output=output, options=options)


def main() -> None:
    parser = argparse.ArgumentParser("movos ui", description="Open a video in the browser: click, correct and export.")
    add = parser.add_argument
    add("input", type=Path, nargs="?", metavar="INPUT", help="a video, a folder of frames or one image")
    add("--no-browser", action="store_true", help="only print the page's address")
    add("--port", type=int, default=0, help="as for an SSH tunnel (default: any free one)")
    add("--device", default="auto", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add("--engine", default="auto", help="torch, or cuda_graphs (default: OpenVINO on an x86 CPU, else torch)")
    options = parser.parse_args()
    if not 0 <= options.port < 2**16:
        parser.error("a port is a number from 1 to 65535")

    import uvicorn

    from movos.ui.guard import Guard
    from movos.ui.server import Server

    runtime = [f"--device={options.device}", f"--engine={options.engine}"]
    server, token = Server(partial(exporter, runtime), options.device, options.engine), secrets.token_urlsafe(18)
    # uvicorn passes the signal on once it has stopped, and the default would end the process before it tidies up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    with plain_failures(), socket.create_server(("127.0.0.1", options.port)) as listener:
        try:
            if options.input:
                server.open(options.input)
            port = listener.getsockname()[1]
            print(f"http://127.0.0.1:{port}/{token}/", flush=True)
            print("Keep this address to yourself. Ctrl-C ends the server, and your prompts are saved.", file=sys.stderr)
            if not options.no_browser:
                # A browser in the terminal would not return.
                threading.Thread(
                    target=webbrowser.open, args=[f"http://127.0.0.1:{port}/{token}/"], daemon=True
                ).start()
            app = Guard(server.app(token), token, port)
            config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=2)
            uvicorn.Server(config).run([listener])
        finally:
            server.close()
