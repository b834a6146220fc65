"""How a command ends when the user can fix the cause: one message, and a non-zero exit."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from movos.errors import MovosError, printable


@contextmanager
def plain_failures() -> Iterator[None]:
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
