"""Starting a Hydra command."""

import difflib
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, InstantiationException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from movos.commands.failures import plain_failures
from movos.conf import CONFIG_FOLDER
from movos.errors import MovosError
from movos.files import default_cache


def launch(command: str, job: Callable[[DictConfig, Path], None]) -> None:
    """Runs `job(config, run folder)` on `conf/COMMAND.yaml` and the overrides on the command line."""
    # Otherwise Hydra prints errors itself, each with a traceback.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    OmegaConf.register_new_resolver("default_cache", lambda: str(default_cache()), replace=True)

    @hydra.main(str(CONFIG_FOLDER), command, version_base="1.3")
    def run(config: DictConfig) -> None:
        folder = Path(HydraConfig.get().runtime.output_dir)
        # Here too, or Hydra would put a line of its own before the message.
        with _explained_failures(command):
            OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                _run_in_fresh_process(command, config, folder)
            else:
                job(config, folder)

    with _explained_failures(command):
        run()


def build(config: Any, **arguments: Any) -> Any:
    """`instantiate`, with plain lists and dicts. `arguments` are passed as they are, dataclasses too."""
    if not config:
        return None
    try:
        return hydra.utils.instantiate(config, _convert_="all", _partial_=True)(**arguments)
    except (TypeError, InstantiationException) as error:
        if match := re.search(r"unexpected keyword argument \W+(\w+)", str(error)):
            raise MovosError(f"There is no option {match[1]}. Add --cfg job to list the options.") from None
        raise


def _run_in_fresh_process(command: str, config: DictConfig, folder: Path) -> None:
    """DDP ranks rerun their own command line, and so would rerun a whole sweep."""
    OmegaConf.save(config, folder / "job.yaml", resolve=True)
    options = [f"--config-path={folder}", "--config-name=job", f"hydra.run.dir='{folder}'", "hydra.output_subdir=null"]
    options += [f"hydra.job.name={command}"]
    if status := subprocess.run([sys.executable, "-m", f"movos.commands.{command}", *options]).returncode:
        raise SystemExit(status)


@contextmanager
def _explained_failures(command: str) -> Iterator[None]:
    with plain_failures():
        try:
            yield
        except InstantiationException:
            raise
        except (HydraException, OmegaConfBaseException) as error:
            raise MovosError(_explain(error, command)) from None


def _explain(error: Exception, command: str) -> str:
    first_line = str(error).strip().splitlines()[0]
    if isinstance(error, MissingConfigException) and error.options:
        return f"There is no option {error.missing_cfg_file}. Choose from {', '.join(error.options)}."
    if match := re.search(r"Missing mandatory value: (\S+)", first_line):
        return f"{match[1]} has no default. Add {match[1]}=VALUE."
    if not (match := re.match(r"Could not override '([^']+)'", first_line)):
        return f"{first_line}. `movos {command} --help` lists the options."
    if match[1] == "exp":
        return "An experiment is added with a plus: +exp=NAME."
    close = difflib.get_close_matches(match[1], set(_known_options()), n=1)
    hint = f"Did you mean {close[0]}?" if close and close[0] != match[1] else f"To add it, write +{match[1]}=VALUE."
    return f"There is no option {match[1]}. {hint} `movos {command} --cfg job` lists the options."


def _known_options() -> Iterator[str]:
    def keys(node: Any, prefix: str) -> Iterator[str]:
        for key, value in node.items() if isinstance(node, dict) else ():
            yield f"{prefix}{key}"
            yield from keys(value, f"{prefix}{key}.")

    for path in CONFIG_FOLDER.rglob("*.yaml"):
        text = path.read_text(encoding="utf-8")
        group = "" if path.parent == CONFIG_FOLDER or "@package _global_" in text else f"{path.parent.name}."
        yield group.rstrip(".")
        yield from keys(OmegaConf.to_container(OmegaConf.create(text)), group)
