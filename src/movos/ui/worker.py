"""Long work on a thread of its own, one job at a time."""

import logging
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from movos.errors import MovosError

log = logging.getLogger(__name__)


class StoppedError(Exception):
    """The job was told to stop."""


@dataclass
class Job:
    """`frame` is where it has got to, if it has begun. `message` says how it ended."""

    kind: str
    work: Callable[["Job"], str | None]
    frame: int | None = None
    is_over: bool = False
    has_failed: bool = False
    message: str | None = None
    stop: threading.Event = field(default_factory=threading.Event)

    @property
    def is_stopping(self) -> bool:
        return self.stop.is_set()

    def check(self) -> None:
        if self.is_stopping:
            raise StoppedError


class Worker:
    def __init__(self) -> None:
        self.job: Job | None = None
        self._waiting: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @property
    def running(self) -> str | None:
        """The kind of the job at work."""
        return self.job.kind if self.job and not (self.job.is_over or self.job.is_stopping) else None

    def start(self, job: Job) -> None:
        """In place of the one at work."""
        self.stop()
        self.job = job
        self._waiting.put(job)

    def stop(self) -> None:
        if self.job:
            self.job.stop.set()

    def close(self) -> None:
        """Waits a little, so that an export can remove its unfinished file."""
        self.stop()
        self._waiting.put(None)
        self._thread.join(timeout=10)

    def _serve(self) -> None:
        while job := self._waiting.get():
            try:
                job.check()
                job.message = job.work(job)
            except StoppedError:
                pass
            except (MovosError, OSError) as error:
                job.has_failed, job.message = True, str(error)
            except Exception:
                log.exception("A job has failed.")
                job.has_failed, job.message = (
                    True,
                    "That failed, through a fault in movos. The terminal has the details.",
                )
            job.is_over = True
