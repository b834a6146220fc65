"""Mistakes that Hydra lets through, and that would do nothing or fail deep in a run."""

from collections import defaultdict
from functools import cache

from omegaconf import DictConfig, OmegaConf

from movos.commands.overrides import flattened
from movos.conf import CONFIG_FOLDER
from movos.errors import MovosError

# Lightning takes -1 for every device.
_MAY_BE_NEGATIVE = {"inference.flow_bonus", "crf.settings.handicap", "trainer.devices"}
# The last parts of the keys that cannot be 0 either. Classes that the API offers check their own.
_AT_LEAST_ONE = {"size", "width", "frames", "save_every", "log_every_n_steps", "accumulate_grad_batches"}


def check_config(config: DictConfig) -> None:
    options = flattened(OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    if "exp" in config:
        raise MovosError("The experiment's options would have no effect. Start its file with `# @package _global_`.")
    shipped = shipped_options()
    for key, value in options.items():
        if isinstance(value, str) and shipped.get(key) and shipped[key] <= {int, float}:
            raise MovosError(f"{key} is the text {value!r}. Give a number, such as 2 or 0.5, with no quotes.")
        if isinstance(value, str) and any(each.startswith(f"{key}.") for each in shipped):
            raise MovosError(f"{key} is the text {value!r}, but it holds options. Set each as {key}.NAME.")
        if isinstance(value, int | float) and key in shipped and key not in _MAY_BE_NEGATIVE:
            least = int(key.rpartition(".")[2] in _AT_LEAST_ONE)
            if value < least:
                raise MovosError(f"{key} is {value}. Make it {least} or more.")


@cache
def shipped_options() -> dict[str, set[type]]:
    """Each group and each dotted key of conf/, with the types of the values that it is given there."""
    options = defaultdict[str, set[type]](set)
    for path in CONFIG_FOLDER.rglob("*.yaml"):
        text = path.read_text(encoding="utf-8")
        group = "" if "@package _global_" in text else ".".join(path.parent.relative_to(CONFIG_FOLDER).parts)
        for key, value in {group: None, **flattened(OmegaConf.to_container(OmegaConf.create(text)), group)}.items():
            options[key] |= set() if value is None or "${" in str(value) else {type(value)}
    return dict(options)
