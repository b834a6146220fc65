"""Overrides as users type them, and as Hydra's grammar wants them."""

import re
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import OmegaConf

_PATH_OPTION = re.compile(r"\+*(paths\.\w+|weights|resume|[\w.]+\.(root|pretrained|weights|refiner|embedding|dir))")


def quoted(text: object) -> str:
    """A value that Hydra's override grammar takes as it is."""
    return QuotedString(str(text).replace("${", r"\${"), Quote.single).with_quotes()


def as_typed(node: Any) -> Any:
    """With interpolations left as they are, so that `weights=.../${seed}` is one row over all seeds."""
    return OmegaConf.to_container(node, resolve=False)


def with_path_quoted(argument: str, is_sweep: bool) -> str:
    """Hydra's grammar has no place for accents or `=` in a bare value, and takes commas and brackets for its own."""
    key, _, value = argument.partition("=")
    if not _PATH_OPTION.fullmatch(key) or not value or value[0] in "'\"" or "${" in value:
        return argument
    if is_sweep and "," in value and not key.endswith(".dir") and not Path(value).expanduser().exists():
        return f"{key}={','.join(map(_path_value, value.split(',')))}"
    return f"{key}={_path_value(value)}"


def _path_value(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z/][\w./-]*", text, re.ASCII) else quoted(text)
