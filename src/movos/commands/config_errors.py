"""Hydra's errors, told in one line with the fix."""

import difflib
import re
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException, InstantiationException, MissingConfigException, OverrideParseException
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError

from movos.commands.config_checks import shipped_options
from movos.commands.failures import plain_failures
from movos.errors import MovosError


@contextmanager
def explained_failures(command: str) -> Iterator[None]:
    with plain_failures():
        try:
            yield
        except InstantiationException:
            raise
        except UnicodeDecodeError as error:
            raise MovosError(f"A config file is not UTF-8 ({error.reason}). Save it as UTF-8.") from None
        except (HydraException, OmegaConfBaseException, YAMLError) as error:
            raise MovosError(_explain(error, command)) from None
        except ValueError as error:
            if "Config group override must be" not in str(error):
                raise
            raise MovosError("A config group takes the name of an option. To leave it out, write '~GROUP'.") from None


def _explain(error: Exception, command: str) -> str:
    if isinstance(error, YAMLError):
        return f"A config file is not valid YAML: {' '.join(str(error).split())}"
    if isinstance(error, OverrideParseException):
        return f"Cannot read the override {error.override}. Put a value with odd characters in quotes: \"KEY='VALUE'\"."
    first_line = str(error).strip().splitlines()[0]
    if isinstance(error, MissingConfigException) and error.options:
        return f"There is no option {error.missing_cfg_file}. Choose from {', '.join(error.options)}."
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} has no default. Add {error.full_key}=VALUE."
    if match := re.search(r"Missing mandatory value: (\S+)", first_line):  # Met through an interpolation.
        return f"{match[1]} has no default. Add {match[1]}=VALUE."
    if not (match := re.match(r"Could not override '([^']+)'", first_line)):
        return f"{first_line}. `movos {command} --help` lists the options."
    if match[1] == "exp":
        return "An experiment is added with a plus: +exp=NAME."
    close = difflib.get_close_matches(match[1], shipped_options(), n=1)
    hint = f"Did you mean {close[0]}?" if close and close[0] != match[1] else f"To add it, write +{match[1]}=VALUE."
    return f"There is no option {match[1]}. {hint} `movos {command} --cfg job` lists the options."
