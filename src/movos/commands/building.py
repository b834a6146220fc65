"""From a config to the object that it describes."""

import pkgutil
import re
from collections.abc import Mapping
from inspect import Parameter, signature
from typing import Any

import hydra
from hydra.errors import InstantiationException

from movos.errors import MovosError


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


def located(target: str) -> Any:
    """The class or the function that a `_target_` names."""
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise MovosError(f"Cannot import {target} ({error}). Check the name, and that PYTHONPATH has it.") from error


def parameters_of(target: str) -> Mapping[str, Parameter]:
    try:
        return signature(located(target)).parameters
    except ValueError:  # A function written in C does not tell, so it may take anything.
        return {"options": Parameter("options", Parameter.VAR_KEYWORD)}
