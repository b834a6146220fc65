"""Doing the run that a claimed folder describes, and recording how it went."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

from hydra.core.utils import env_override
from omegaconf import DictConfig, OmegaConf

from movos.cli import staleness
from movos.cli.migration import stored_config
from movos.cli.run_folder import is_first_rank, locked
from movos.cli.schemas import EvalConfig, Paths, check_parts, typed_config
from movos.parts import build
from movos.sweeps.inputs import Input
from movos.sweeps.records import RunRecord, environment


def execute(config: DictConfig, folder: Path, command: str) -> None:
    run = import_module(f"movos.cli.{command}").run
    record, inputs, typed = RunRecord.read(folder), {}, typed_config(config, command)
    if record and (is_first_rank() or record.status == "finished"):
        inputs = staleness.current_inputs(asdict(typed), folder, record)
        changed = staleness.changes(record, inputs)
        staleness.check_training(record, folder, changed)
        if record.status == "finished" and changed:
            kept = "it keeps its weights, and does only its test again" if record.is_trained else "it is scored again"
            print(f"{folder} is finished, but {' and '.join(changed)} changed since, so {kept}.")
        elif record.status == "finished" and (command == "train" or record.group):
            print(f"{folder} is finished already.")
            return
    with own_cache(typed.paths):
        if is_first_rank():
            with locked(folder), _recorded(folder, inputs) as record:
                check_parts(asdict(typed))
                run(typed, folder, record)
        else:
            run(typed, folder, None)


def own_cache(paths: Paths) -> AbstractContextManager[None]:
    """Makes `paths.cache` the cache of everything, such as compiled graphs and the tracker's waiting frames."""
    return env_override({"MOVOS_CACHE": str(Path(paths.cache).expanduser().absolute())})


@contextmanager
def open_trainer(config: EvalConfig, folder: Path, record: RunRecord | None, first_step: int = 0) -> Iterator[Any]:
    from movos.training.runs import failing_together

    loggers: Any = nullcontext([])
    if config.logger and record:
        # The stored config also has the user's own keys, by which wandb may group runs.
        shown = OmegaConf.to_container(stored_config(folder), resolve=True)
        loggers = build(config.logger).loggers(folder, record, shown, first_step)
    with loggers as opened:
        trainer = build(config.trainer, folder=folder, loggers=opened)
        with failing_together(trainer):
            yield trainer


@contextmanager
def _recorded(folder: Path, inputs: dict[str, Input]) -> Iterator[RunRecord]:
    record = RunRecord.read(folder)
    assert record is not None
    staleness.note_inputs(record, folder, inputs)
    record.trained, record.status, record.error = record.is_trained, "unfinished", None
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
        if record.trained_by_earlier_code:
            log.info("Earlier code did training in this folder, as its tables will say. A new folder trains anew.")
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
