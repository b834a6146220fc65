"""The structured configs of `train`, `eval` and `flow`, and the mistakes that Hydra lets through or tells at length."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from movos.cli.main import plain_failures
from movos.conf import CONFIG_FOLDER
from movos.config import CrfConfig, MethodConfig, TrackerConfig, UserConfig, check_at_least, explained, validate
from movos.errors import MovosError
from movos.parts import Part, check_part, flattened, no_such_option, parameters_of


@dataclass
class Paths:
    """Each data set lies in `data` under its usual name, unless it has a path of its own here."""

    data: str = "${oc.env:MOVOS_DATA,data}"
    cache: str = "${default_cache:}"
    output: str = "outputs"
    davis: str | None = None
    davis17: str | None = None
    duts: str | None = None
    fbms: str | None = None
    youtube_objects: str | None = None
    long_videos: str | None = None
    voc: str | None = None


@dataclass
class FlowConfig:
    """`workers` is by default one for each core."""

    seed: int = 0
    paths: Paths = field(default_factory=Paths)
    benchmark: Part | None = None
    flow: Part | None = None
    workers: int | None = None

    def __post_init__(self) -> None:
        check_at_least(0, self, "", "workers")


@dataclass
class EvalConfig(MethodConfig):
    """docs/configuration.md explains each option. Only float32 gives the same scores on every machine."""

    precision: str = "float32"
    seed: int = 0
    paths: Paths = field(default_factory=Paths)
    sequences: Any = None
    stride: int = 1
    flow_gap: int | None = None
    user: UserConfig = field(default_factory=UserConfig)
    table: str | None = None
    benchmark: Part | None = None
    trainer: Part | None = None
    logger: Part | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_at_least(0, self, "", "seed")
        check_at_least(1, self, "", "stride", "flow_gap")

    @property
    def has_held_out(self) -> bool:
        """Whether the run gives a score that choices may rest on."""
        return (self.benchmark or {}).get("_target_") == "movos.HeldOut"

    @property
    def coverage(self) -> dict[str, Any]:
        """The DataModule's arguments that say what the test sees. `sequences` is one name or a list of them."""
        names = self.sequences if isinstance(self.sequences, list) else [self.sequences]
        sequences = None if self.sequences is None else list(map(str, names))
        return {"sequences": sequences, "stride": self.stride, "flow_gap": self.flow_gap or 1, "user": self.user}


@dataclass
class TrainConfig(EvalConfig):
    """`weights` are a start with a fresh optimiser, and `resume` is a run's last.ckpt. `size` is the examples'.

    `start_from` names the weights of another kind of network, which lends a new one the parts that they share.
    """

    weights: str | None = None
    backbone: Part | None = field(default_factory=lambda: {"name": None, "pretrained": None})
    resume: str | None = None
    start_from: str | None = None
    size: int = 384
    data: Part | None = None
    optimisation: Part | None = None

    def __post_init__(self) -> None:
        check_at_least(1, self, "", "size")
        if self.backbone and self.backbone.get("_target_") == "movos.create_backbone" and not self.backbone["name"]:
            raise MovosError("backbone.name has no default. Add backbone.name=VALUE.")
        super().__post_init__()

    @property
    def has_held_out(self) -> bool:
        data = self.data or {}
        return bool(data.get("videos") and data.get("hold_out_every"))


SCHEMAS: dict[str, Any] = {"train": TrainConfig, "eval": EvalConfig, "flow": FlowConfig}
# Arguments that the commands pass themselves, whatever the config says.
_PASSED = {
    "data": {"benchmark", "flow", "cache", "seed", "sequences", "stride", "flow_gap", "user"},
    "data.examples": {"clips", "stills", "flows", "seed"},
    "trainer": {"folder", "loggers"},
    "tracker": {"runtime"},
}
# The keys that hold for a whole group, whether or not its class takes them.
_GROUP_KEYS = {"backbone": ["name", "pretrained"], "tracker": [each.name for each in fields(TrackerConfig)]}
# The keys that interpolations name, as in `${key}`, `${.sibling}` and `${oc.select:key,default}`.
_INTERPOLATION = re.compile(r"\$\{\s*(?:oc\.(?:select|dict\.\w+):\W*?)?(\.*)(\w[\w.-]*+)(?!:)")


def register_schemas() -> None:
    store = ConfigStore.instance()
    # These stay open: the top level for keys that interpolations read, and a tracker for its own class's arguments.
    for command, schema in SCHEMAS.items():
        node = _open(schema)
        # A group's node comes from its file. OmegaConf would fail on an override below a None.
        for group in [key for key in as_typed(node) if key != "backbone" and (CONFIG_FOLDER / key).is_dir()]:
            del node[group]
        store.store(f"{command}_schema", node)
    store.store("schema", CrfConfig, group="crf")
    store.store("schema", _open(TrackerConfig), group="tracker")


def _open(schema: type) -> DictConfig:
    node = OmegaConf.structured(schema)
    OmegaConf.set_struct(node, False)
    return node


def as_typed(node: Any) -> Any:
    """With interpolations left as they are, so that `weights=.../${seed}` is one row over all seeds."""
    return OmegaConf.to_container(node, resolve=False)


def typed_config(config: DictConfig, command: str) -> Any:
    """The command's dataclass, without the user's own keys."""
    if missing := [key for key, value in flattened(as_typed(config)).items() if value == MISSING]:
        raise MovosError(f"{missing[0]} has no default. Add {missing[0]}=VALUE.")
    if "exp" in config:
        raise MovosError("The experiment's options would have no effect. Start its file with `# @package _global_`.")
    values: Any = OmegaConf.to_container(config, resolve=True)
    for key in _own_keys(values, command):
        parent, _, name = key.rpartition(".")
        del (values[parent] if parent else values)[name]
    return validate(SCHEMAS[command], values)


def check_own_keys(config: DictConfig, command: str, hydra_settings: dict[str, Any]) -> None:
    """Refuses a key outside the schema, unless an interpolation reads it, in the config or in Hydra's settings."""
    values, own_keys = flattened(as_typed(config)), _own_keys(as_typed(config), command)
    settings = flattened({name: node for name, node in hydra_settings.items() if name != "overrides"}, "hydra")
    read = [f"{key}." for key in _interpolated_keys(values | settings)]
    own_values = [key for key in values if any(f"{key}.".startswith(f"{each}.") for each in own_keys)]
    for key in own_values:
        if not any(f"{key}.".startswith(each) or each.startswith(f"{key}.") for each in read):
            raise no_such_option(key, [each for each in values if each not in own_values])


def _own_keys(values: dict[str, Any], command: str) -> list[str]:
    known = {each.name for each in fields(SCHEMAS[command])}
    paths = {each.name for each in fields(Paths)}
    return [key for key in values if key not in known] + [f"paths.{key}" for key in values["paths"] if key not in paths]


def _interpolated_keys(values: dict[str, Any]) -> Iterator[str]:
    for key, value in values.items():
        for dots, name in _INTERPOLATION.findall(str(value)):
            parents = key.split(".")[: -len(dots)] if dots else []
            yield ".".join([*parents, name.rstrip(".")])


def check_parts(node: Any, key: str = "") -> None:
    """Checks every part in plain values against its class. That imports each class, and so torch."""
    if not isinstance(node, dict):
        return
    if "_target_" in node and key != "network.backbone":
        for name in _PASSED.get(key, set()) & node.keys():
            raise MovosError(f"{key}.{name} would have no effect, as the run sets it. Remove it.")
        check_part(node, key, _GROUP_KEYS.get(key, ()))
        if node["_target_"] == "movos.create_trainer":
            known = [*parameters_of(node["_target_"]), *parameters_of("pytorch_lightning.Trainer"), "_target_"]
            for name in node.keys() - known:
                raise no_such_option(f"{key}.{name}", [f"{key}.{each}" for each in known])
    for name, child in node.items():
        check_parts(child, f"{key}.{name}" if key else name)


@contextmanager
def explained_failures(command: str) -> Iterator[None]:
    """Tells Hydra's and OmegaConf's errors in one line, with the fix."""
    with plain_failures():
        try:
            yield
        except UnicodeDecodeError as error:
            raise MovosError(f"A config file is not UTF-8 ({error.reason}). Save it as UTF-8.") from None
        except YAMLError as error:
            raise MovosError(f"A config file is not valid YAML: {' '.join(str(error).split())}") from None
        except OverrideParseException as error:
            fix = "Put a value with odd characters in quotes: \"KEY='VALUE'\""
            raise MovosError(f"Cannot read the override {error.override}. {fix}.") from None
        except OmegaConfBaseException as error:
            raise explained(error) from None
        except HydraException as error:
            if isinstance(error, MissingConfigException) and error.options:
                choices = ", ".join(each for each in error.options if each != "schema")
                raise MovosError(f"There is no option {error.missing_cfg_file}. Choose from {choices}.") from None
            if isinstance(cause := error.__cause__ or error.__context__, OmegaConfBaseException):
                raise explained(cause) from None
            first_line = str(error).strip().splitlines()[0].rstrip(".")
            raise MovosError(f"{first_line}. `movos {command} --help` lists the options.") from None
