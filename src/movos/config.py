"""The options of a method. These dataclasses are Hydra's schemas too, and `conf/` holds each group's choices.

OmegaConf is imported only where there is something to merge, so that `--help` need not wait for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from movos.conf import CONFIG_FOLDER
from movos.errors import MovosError
from movos.parts import Part, flattened, no_such_option

Schema = TypeVar("Schema")
# The config groups that describe a method.
GROUPS = ("protocol", "flow", "tta", "tracker", "crf", "network", "backbone")


class Preset(NamedTuple):
    """The choices of the group `tracker` with no prompt, and with one."""

    automatic: str
    prompted: str
    all_objects: str


PRESETS = {"fast": Preset("fast", "mask_fast", "all"), "best": Preset("best", "mask", "all_best")}


def check_at_least(least: float, config: object, key: str, *names: str) -> None:
    for name in names:
        if (value := getattr(config, name)) is not None and value < least:
            raise MovosError(f"{key}{name} is {value}. Make it {least} or more.")


@dataclass
class InferenceConfig:
    """How a network is run. Weight files store it, and the defaults are TMO's.

    Args:
        size: the network's input is `size` x `size` pixels.
        keep_aspect: the input has about as many pixels, in the frame's own shape, and is resized with antialiasing.
        confidence: the rule of output selection: `paper`, `official` or `object`.
        h: the threshold of equation 4, if not the rule's own.
        flow_bonus: how much more confident the output from the image must be than that from flow, to be selected.
        zoom_size: the input size of a second pass on a crop around the object, or 0 for none.
        zoom_margin: that crop's size, as a multiple of the object's.
        zoom_weight: that pass's share in the logit.
        scales: for the RGMP refiner, the multiples of `size` that are averaged.
    """

    size: int = 384
    keep_aspect: bool = False
    confidence: str = "paper"
    h: float | None = None
    flow_bonus: float = 0.0
    zoom_size: int = 0
    zoom_margin: float = 1.2
    zoom_weight: float = 0.8
    scales: list[float] = field(default_factory=lambda: [0.5, 0.75, 1.0])

    def __post_init__(self) -> None:
        for size in (self.size, self.zoom_size or 32):
            if not 32 <= size <= 4096 or size % 16:
                raise MovosError(f"The network cannot run at {size} pixels. Use a multiple of 16, from 32 to 4096.")
        if self.confidence not in {"paper", "official", "object"}:
            raise MovosError(f"Unknown inference.confidence={self.confidence}. Choose paper, official or object.")
        check_at_least(0, self, "inference.", "h", "zoom_margin", "zoom_weight")


@dataclass
class TtaConfig:
    """Test-time augmentation. Probabilities are averaged over `sizes`, or `inference.size` alone, and over flips."""

    sizes: list[int] = field(default_factory=list)
    flip: bool = False

    def __post_init__(self) -> None:
        if min(self.sizes, default=32) < 32:
            raise MovosError(f"tta.sizes is {self.sizes}. Make each size 32 or more.")


@dataclass
class TrackerConfig:
    """The options under `tracker` that hold for any tracker. Its other keys go to the tracker's own class.

    Args:
        guide: on a benchmark, where the prompts come from: the ground-truth `mask`, or the motion-as-option `network`.
        objects: what the network's prompts are for: the `main` object, or `all` that move. That needs `every`.
        margin: the search region is this many times the object's size. With 0, it is the whole frame.
        recognise: what turns up after a prompted object was lost, or after a cut, counts only if it looks the same.
        prompt_size: SAM draws clicks and boxes at this size.
        every: the network sees one frame in so many, and those keyframes vote on the track. With 0 it sees all
            frames, and keyframes are selected from them by the last five options.
        voters_behind, voters_ahead: how many keyframes before and after a keyframe vote on it.
        voters_live: how many before it vote in a live stream, where none after it can.
        window: keyframes are selected anew after this many frames.
        candidates: how many of a window's frames may become keyframes.
        least_trust: the consistency score that a candidate needs.
        vote: candidates are checked against each other. Otherwise the most consistent one is the only keyframe.
        redraw: the tracker refines each candidate's mask first.
    """

    guide: str = "mask"
    objects: str = "main"
    margin: float = 1.3
    recognise: bool = True
    prompt_size: int = 512
    every: int = 0
    voters_behind: int = 1
    voters_ahead: int = 4
    voters_live: int = 3
    window: int = 120
    candidates: int = 8
    least_trust: float = 0.4
    vote: bool = True
    redraw: bool = True

    def __post_init__(self) -> None:
        if self.guide not in {"mask", "network"}:
            raise MovosError(f"Unknown tracker.guide={self.guide}. Choose mask or network.")
        if self.objects not in {"main", "all"}:
            raise MovosError(f"Unknown tracker.objects={self.objects}. Choose main or all.")
        if self.objects == "all" and (self.guide == "mask" or not self.every):
            raise MovosError("tracker.objects=all needs the network's keyframes. Use tracker=all or all_best.")
        if self.margin and self.margin < 1:
            raise MovosError(f"tracker.margin={self.margin} would cut the object. Use 1 or more, or 0 for no crop.")
        check_at_least(1, self, "tracker.", "window", "candidates")
        check_at_least(0, self, "tracker.", "least_trust", "every", "voters_behind", "voters_ahead", "voters_live")


@dataclass
class UserConfig:
    """The user whom a benchmark simulates, for a method that takes prompts.

    Args:
        prompt: how each object is given in its first frame: by its `mask`, its `box` or `clicks`.
        clicks: how many there are, in the first frame and in each round.
        rounds: how often each object's worst frame is corrected with clicks.
    """

    prompt: str = "mask"
    clicks: int = 3
    rounds: int = 0

    def __post_init__(self) -> None:
        if self.prompt not in {"mask", "box", "clicks"}:
            raise MovosError(f"Unknown user.prompt={self.prompt}. Choose mask, box or clicks.")
        check_at_least(1, self, "user.", "clicks")
        check_at_least(0, self, "user.", "rounds")


@dataclass
class CrfSettings:
    """The numbers of the CRF. The paper gives only `alpha` and `words`: docs/methods.md says how the rest were set.

    Args:
        margin: the unary term's and the fast refiner's search region, as `tracker.margin`.
        words, temperature: visual words for each class, and the softmax temperature over their cosines.
        recent_words: how many more the background gets from the frame before.
        handicap: subtracted from the foreground's cosine, as K words fit an object better than a varied background.
        unary_limit: unary logits are clipped to this, so that the other terms can overrule any pixel.
        alpha: the weight of the pairwise term. With 0, there is none.
        theta_spatial, theta_temporal, sigma_colour, sigma_motion: equations 8 and 9.
        label_weight, label_blur: what the labels add to a pixel's logit in the final mask, and how far they blur.
        coupling: lambda of equation 12.
        rounds, sweeps: K and L of Algorithm 1. Only ICM has sweeps.
        solver: `cut` for a graph cut, or `icm`.
        longest_side, superpixel_side: the graph is built on frames of this size, with superpixels this wide.
        window, overlap: frames solved together, and how many of them are solved again with the next window.
    """

    margin: float = 1.3
    words: int = 50
    recent_words: int = 50
    temperature: float = 0.1
    handicap: float = 0.03
    unary_limit: float = 4.0
    alpha: float = 1.0
    theta_spatial: float = 3.0
    theta_temporal: float = 10.0
    sigma_colour: float = 0.04
    sigma_motion: float = 2.0
    label_weight: float = 2.5
    label_blur: float = 1.0
    coupling: float = 4.0
    rounds: int = 2
    sweeps: int = 30
    solver: str = "cut"
    longest_side: int = 432
    superpixel_side: int = 4
    window: int = 12
    overlap: int = 4

    def __post_init__(self) -> None:
        if self.solver not in {"cut", "icm"}:
            raise MovosError(f"Unknown CRF solver {self.solver!r}. Choose cut or icm.")
        if not 0 <= self.overlap < self.window:
            raise MovosError(f"The CRF's overlap is {self.overlap}. Make it less than its window, {self.window}.")
        # With a negative weight, a graph cut would not be exact.
        check_at_least(0, self, "crf.settings.", "alpha", "theta_spatial", "theta_temporal", "coupling")
        check_at_least(0, self, "crf.settings.", "unary_limit", "label_weight", "label_blur", "sweeps", "recent_words")
        check_at_least(1, self, "crf.settings.", "words", "rounds", "longest_side", "superpixel_side")
        check_at_least(1e-9, self, "crf.settings.", "temperature", "sigma_colour", "sigma_motion")


@dataclass
class CrfConfig:
    """A row of the CRF paper's Table 1. The defaults are the full model.

    Args:
        refiner: the shipped `refiner`, other weights of ours or of RGMP, `sam2`, or None for no higher-order term.
        guide_weight: the share of the CRF's mask in the fast refiner's guide. The rest is the previous mask, warped.
        embedding: the weights behind the unary term, unless `weights` are an embedding's themselves.
        sam_size, sam_memories: SAM's input size, and how many recent frames it attends to.
        sam_agreement: the weight of the overlap with the CRF's mask, in the choice among SAM's masks.
    """

    refiner: str | None = "refiner"
    guide_weight: float = 0.5
    embedding: str = "embedding"
    sam_size: int = 512
    sam_agreement: float = 0.5
    sam_memories: int = 3
    settings: CrfSettings = field(default_factory=CrfSettings)


@dataclass
class MethodConfig:
    """Everything that decides a video's masks.

    Args:
        weights: shipped weights by name, a run's weights or checkpoint, or an authors' `.pth` file.
        network, backbone: their `_target_`s name the user's own classes, which a weights file cannot import.
        flow: by default, the estimator that the weights were trained with.
        inference: fields of `InferenceConfig`. Where one is None, the weights' own value holds.
        precision, engine: those of `Runtime`.
    """

    weights: str | None = "fast"
    network: Part | None = None
    backbone: Part | None = None
    protocol: Part = field(default_factory=lambda: {"_target_": "movos.OutputSelection"})
    flow: Part | None = None
    inference: dict[str, Any] = field(default_factory=lambda: dict.fromkeys(vars(InferenceConfig())))
    tta: TtaConfig = field(default_factory=TtaConfig)
    tracker: Part | None = None
    crf: CrfConfig | None = None
    precision: str = "auto"
    engine: str = "auto"

    def __post_init__(self) -> None:
        for group in ("network", "backbone", "flow", "tracker", "benchmark", "logger"):
            if (part := getattr(self, group, None)) and "_target_" not in part:
                raise not_chosen(group)
        self.inference_over(InferenceConfig())
        if self.tracker:
            self.split_tracker()

    def inference_over(self, stored: InferenceConfig) -> InferenceConfig:
        given = {name: value for name, value in self.inference.items() if value is not None}
        return validate(InferenceConfig, vars(stored) | given, "inference") if given else stored

    def split_tracker(self) -> tuple[TrackerConfig, Part]:
        """The options for any tracker, and the tracker's own class with its arguments."""
        part = dict(self.tracker or {})
        shared = {each.name: part.pop(each.name) for each in fields(TrackerConfig) if each.name in part}
        return validate(TrackerConfig, shared, "tracker"), part


def not_chosen(group: str) -> MovosError:
    return MovosError(f"Options of {group} would have no effect, as no {group} is chosen. Add {group}=NAME.")


def validate(schema: type[Schema], values: dict[str, Any], key: str = "") -> Schema:
    """The dataclass from plain values, which OmegaConf checks against its types. `key` is its place in the config."""
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    try:
        merged: Any = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), escaped(values)))
    except OmegaConfBaseException as error:
        raise explained(error, key) from None
    return merged


def explained(error: Any, key: str = "") -> MovosError:
    """OmegaConf's error about a key or a value, in one line."""
    from omegaconf import DictConfig, OmegaConf
    from omegaconf.errors import ConfigAttributeError, ConfigKeyError

    full_key = ".".join(filter(None, [key, error.full_key]))
    if isinstance(error, ConfigKeyError | ConfigAttributeError) and isinstance(error.parent_node, DictConfig):
        if full_key in GROUPS:
            return not_chosen(full_key)
        siblings = OmegaConf.to_container(error.parent_node)
        return no_such_option(full_key, flattened(siblings, full_key.rpartition(".")[0]))
    return MovosError(f"{full_key or 'The config'} cannot be used: {str(error).splitlines()[0]}.")


def escaped(node: Any) -> Any:
    """Text that is resolved already must not be taken for an interpolation when OmegaConf reads it again."""
    if isinstance(node, dict):
        return {key: escaped(value) for key, value in node.items()}
    return node.replace("${", r"\${") if isinstance(node, str) else node


def compose(overrides: Sequence[str], config_dir: Path | None = None, base: MethodConfig | None = None) -> MethodConfig:
    """What Hydra makes of `GROUP=NAME` and `KEY=VALUE` overrides, for the options of a method alone."""
    if not overrides:
        return base or MethodConfig()

    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException
    from yaml import YAMLError

    options = OmegaConf.to_container(OmegaConf.structured(escaped(vars(base or MethodConfig()))))
    assert isinstance(options, dict)
    folders, values = [folder for folder in (config_dir, CONFIG_FOLDER) if folder], []
    try:
        for override in overrides:
            key, equals, value = override.lstrip("+").partition("=")
            if not equals:
                raise MovosError(f"Cannot read the override {override}. Write it as KEY=VALUE.")
            if key in GROUPS:
                options[key] = _read_choice(key, value, folders)
            else:
                values.append(f"{key}={value}")
        if options["crf"] is None and any(value.startswith("crf.") for value in values):
            raise not_chosen("crf")
        merged = OmegaConf.merge(options, OmegaConf.from_dotlist(values))
        keep_only_class_names(merged, values)
        resolved: Any = OmegaConf.to_container(merged, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise explained(error) from None
    except (YAMLError, UnicodeDecodeError) as error:
        raise MovosError(f"An override or a config file is not UTF-8 YAML: {' '.join(str(error).split())}") from None
    return validate(MethodConfig, resolved)


def keep_only_class_names(config: Any, overrides: Sequence[str]) -> None:
    """Outside training, a network's and a backbone's arguments come from the weights, so only `_target_` is kept."""
    for key in (each.lstrip("+").partition("=")[0] for each in overrides):
        if key.startswith(("network.", "backbone.")) and not key.endswith("._target_"):
            raise MovosError(f"{key} would have no effect, as the weights file sets it. Remove it.")
    for group in ("network", "backbone"):
        if config.get(group) is not None and "_target_" in config[group]:
            target, config[group] = config[group]["_target_"], None
            config[group] = {"_target_": target}


def _read_choice(group: str, name: str, folders: Sequence[Path]) -> Any:
    """The file `GROUP/NAME.yaml`, over the files of the same group that its `defaults` name."""
    from omegaconf import OmegaConf

    files = {path.stem: path for folder in folders for path in sorted((folder / group).glob("*.yaml"))}
    if name not in files:
        raise MovosError(f"Unknown {group} {name!r}. Choose from {', '.join(files)}.")
    own: Any = OmegaConf.load(files[name])
    # `schema` has no file: validation fills in its defaults.
    order = dict.fromkeys(str(each) for each in [*own.pop("defaults", []), "_self_"] if each != "schema")
    return OmegaConf.merge({}, *(own if each == "_self_" else _read_choice(group, each, folders) for each in order))
