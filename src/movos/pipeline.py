"""From a config to a method. The command line, the Python API and the LightningModules all go through here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from movos.config import CrfConfig, MethodConfig, TrackerConfig
from movos.errors import MovosError
from movos.files import file_hash
from movos.flow.estimators import FlowEstimator
from movos.io.frame_store import FrameStore
from movos.methods.discovery.scene import Discovery
from movos.methods.keyframes import track_main_object
from movos.methods.tmo import TmoPredictor, with_flow
from movos.methods.voting import track_by_vote
from movos.models.protocols import InferenceProtocol
from movos.models.weights import Model, open_model, weights_path
from movos.parts import Part, accepted_by, build, check_part, parameters_of
from movos.runtime.runtime import Runtime
from movos.tracking.drawing import Drawer
from movos.tracking.fast import FastTracker
from movos.tracking.passes import Tracking
from movos.tracking.sam2 import Sam2Tracker
from movos.tracking.tracker import Tracker
from movos.types import Prompt, SegmentedFrame

if TYPE_CHECKING:
    from movos.methods.crf.solver import Crf

_CRF_LIMITS = "The CRF follows one object from the first frame. Without a CRF, the tracker does more."


class Pipeline:
    """A method, which segments any number of timelines. Each network is loaded when it is first needed.

    With prompts, the tracker or the CRF propagates them. With none, the motion-as-option network segments frames,
    any tracker propagates what they agree on, and any CRF refines the result. A `model` replaces `config.weights`.
    """

    def __init__(self, config: MethodConfig, device: str = "auto", model: Model | None = None) -> None:
        self.config, self.model = config, model or load_model(config)
        if self.model.role == "matting":
            raise MovosError("Matting weights find no objects, and have no benchmark. Use them with --matting.")
        self.runtime = Runtime(device, config.precision, config.engine)
        self.protocol = build_part(config.protocol, "protocol", InferenceProtocol)
        self.tracking = config.split_tracker()[0] if config.tracker else None

    @property
    def needs_prompts(self) -> bool:
        """Whether a benchmark gives this method ground-truth masks."""
        return self.model.role != "motion" or bool(self.tracking and self.tracking.guide == "mask")

    @property
    def is_temporal(self) -> bool:
        return bool(self.tracking or self.config.crf)

    def find_main_object(self, store: FrameStore) -> Iterator[SegmentedFrame]:
        if self.model.role != "motion":
            raise MovosError(f"These are {self.model.kind} weights, which need a first mask. Give one.")
        source, frames = store.source, store.read()
        if self.tracking and self.tracking.objects == "all":
            if self.config.crf:
                raise MovosError("The CRF refines one object. For all objects, leave it out.")
            flow = self.model.flow.on(self.runtime.device)
            return Discovery(self.predictor, flow, self.tracker, self.tracking).stream(frames)
        if self.protocol.needs_flow and not source.has_flow:
            workers = 1 if source.is_live else self.runtime.workers
            frames = with_flow(frames, self.model.flow.on(self.runtime.device), workers)
        if self.tracking and self.tracking.every:
            results = track_by_vote(
                frames, self.predictor, self.tracker, self.tracking, source.is_live, self.runtime.workers
            )
        else:
            results = self.predictor.stream(frames, read_ahead=self.is_temporal or not source.is_live)
            if self.tracking:
                results = track_main_object(store, results, self.tracker, self.tracking)
        return self.crf.solve(results) if self.config.crf else results

    @cached_property
    def drawer(self) -> Drawer:
        size = (self.tracking or TrackerConfig()).prompt_size
        return Drawer(Sam2Tracker(self.runtime, size, references=1, recent=0))

    @cached_property
    def for_prompts(self) -> Tracking:
        if self.tracking and not self.config.crf:
            return Tracking(self.tracker, self.tracking.margin, self.tracking.recognise)
        if self.crf.embedding is None:
            raise MovosError(_CRF_LIMITS)
        return Tracking(self.crf.embedding, self.crf.settings.margin, recognises=False)

    def refined(
        self, results: Iterator[SegmentedFrame], prompts: Sequence[Prompt], first: int
    ) -> Iterator[SegmentedFrame]:
        if self.tracking and not self.config.crf:
            return results
        if [each.frame for each in prompts] != [first]:
            raise MovosError(_CRF_LIMITS)
        return self.crf.solve(results, first_is_given=True)

    @cached_property
    def predictor(self) -> TmoPredictor:
        return TmoPredictor(self.model, self.runtime, self.protocol, self.config.tta)

    @cached_property
    def tracker(self) -> Tracker:
        _, part = self.config.split_tracker()
        if taken := vars(TrackerConfig()).keys() & parameters_of(part["_target_"]).keys():
            raise MovosError(f"tracker.{min(taken)} is an option of all trackers. Rename your tracker's argument.")
        return build_part(part, "tracker", Tracker, **accepted_by(part["_target_"], runtime=self.runtime))

    @cached_property
    def crf(self) -> "Crf":
        """The pipeline's own network takes the place of the embedding or the refiner that the config names."""
        # The CRF imports torch and SciPy, which the presets start without.
        from movos.methods.crf.refiners import GuidedRefiner, Refiner, RgmpRefiner, TrackerRefiner
        from movos.methods.crf.solver import Crf
        from movos.methods.crf.unary import UnaryTerm

        config, model, runtime = self.config.crf or CrfConfig(), self.model, self.runtime

        def refiner_of(weights: Model) -> Refiner:
            if weights.kind == "fast_refiner":
                return GuidedRefiner(FastTracker(runtime, weights, snapshots=1), config.guide_weight, config.settings)
            return RgmpRefiner(weights, runtime)

        refiner: Refiner | None = None
        if model.role == "refiner":
            refiner = refiner_of(model)
            model = _open_for("embedding", config.embedding)
        elif config.refiner == "sam2":
            tracker = Sam2Tracker(runtime, config.sam_size, references=1, recent=config.sam_memories)
            refiner = TrackerRefiner(tracker, config.sam_agreement, config.settings.window)
        elif config.refiner:
            refiner = refiner_of(_open_for("refiner", config.refiner))
        embedding = UnaryTerm(model, config.settings, runtime) if model.role == "embedding" else None
        return Crf(embedding, refiner, model.flow.on(runtime.device), config.settings)

    def other_weights(self) -> dict[str, str]:
        """Names and hashes of the tracker's and the CRF's weights, for scores.json."""
        setup, crf = dict[str, str](), self.config.crf
        if self.tracking:
            setup |= weights_setup(*self.tracker.weights(), key="weights" if self.needs_prompts else "tracker")
        if crf and self.model.role == "refiner":
            setup |= weights_setup(crf.embedding, weights_path(crf.embedding), "embedding")
        elif crf and crf.refiner == "sam2":
            setup["refiner"] = crf.refiner
        elif crf and crf.refiner:
            setup |= weights_setup(crf.refiner, weights_path(crf.refiner), "refiner")
        return setup


def load_model(config: MethodConfig) -> Model:
    """The config's weights, with its flow estimator and its inference options over their own."""
    classes = [part["_target_"] if part else None for part in (config.network, config.backbone)]
    model = open_model(config.weights or "fast", *classes)
    flow = build_part(config.flow, "flow", FlowEstimator) if config.flow else model.flow
    return replace(model, flow=flow, inference=config.inference_over(model.inference))


def check_method(config: MethodConfig, role: str) -> None:
    """Raises, before any training, if the config cannot test a network of this role."""
    if config.tracker and role != "motion":
        raise MovosError(f"The tracker does not use the CRF's {role}. Remove tracker=, or weights=.")
    if config.tracker and config.crf and config.split_tracker()[0].guide == "mask":
        raise MovosError("Both the tracker and the CRF would propagate the given mask. Remove tracker= or crf=.")
    if role == "embedding" and config.crf is None:
        raise MovosError("An embedding runs inside the CRF. Add crf=unary, crf=pairwise or crf=higher_order.")
    if role == "refiner" and (config.crf is None or config.crf.refiner is None):
        raise MovosError("A refiner runs inside the CRF. Add crf=higher_order.")


def build_part(part: Part, key: str, base: type, **arguments: Any) -> Any:
    check_part(part, key)
    if not isinstance(built := build(part, **arguments), base):
        raise MovosError(f"{key}._target_ is {part['_target_']}. Make that a subclass of movos.{base.__name__}.")
    return built


def weights_setup(name: object, file: Path | None, key: str = "weights") -> dict[str, str]:
    return {key: str(name), f"{key}_hash": file_hash(file) if file else ""}


def _open_for(role: str, weights: str) -> Model:
    if (model := open_model(weights)).role != role:
        raise MovosError(f"crf.{role} is {weights}, which holds a {model.kind} network. Give the {role}'s weights.")
    return model
