"""Doing the run that a claimed folder describes, and recording how it went."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from omegaconf import DictConfig

from movos.commands.run_folder import is_first_rank, locked
from movos.files import file_hash
from movos.sweeps.records import RunRecord, environment


def is_finished(config: DictConfig, folder: Path) -> bool:
    record = RunRecord.read(folder)
    return record is not None and record.status == "finished" and record.weights == _scored_weights(config, record)


def execute(config: DictConfig, folder: Path, command: str) -> None:
    run = import_module(f"movos.commands.{command}").run
    if command == "train" and is_finished(config, folder):
        print(f"{folder} is finished already.")
    elif not is_first_rank():
        run(config, folder, None)
    else:
        with locked(folder), _recorded(config, folder) as record:
            run(config, folder, record)


@contextmanager
def _recorded(config: DictConfig, folder: Path) -> Iterator[RunRecord]:
    record = RunRecord.read(folder)
    assert record is not None
    record.status, record.error, record.weights = "unfinished", None, _scored_weights(config, record)
    record.starts.append(environment())
    record.write(folder)
    handlers = (
        logging.StreamHandler(sys.stdout),
        logging.FileHandler(folder / f"{record.command}.log", encoding="utf-8"),
    )
    log = logging.getLogger("movos")
    log.setLevel(logging.INFO)
    log.propagate = False
    for handler in handlers:
        handler.setFormatter(logging.Formatter("[%(asctime)s] %(message)s"))
        log.addHandler(handler)
    try:
        yield record
        record.status = "finished"
    except SystemExit as stop:
        # Lightning answers SIGTERM with an exit code of 0.
        raise SystemExit(stop.code or 143) from None
    except Exception as error:
        record.status, record.error = "failed", str(error)
        raise
    finally:
        for handler in handlers:
            log.removeHandler(handler)
            handler.close()
        log.propagate = True
        record.write(folder)


def _scored_weights(config: DictConfig, record: RunRecord) -> str | None:
    path = Path(str(config.weights)).expanduser()
    return file_hash(path) if record.command == "eval" and path.is_file() else None
