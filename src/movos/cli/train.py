"""`movos train`, and `python -m src.train`."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from movos.cli.launch import launch
from movos.cli.run_folder import open_trainer
from movos.cli.schemas import TrainConfig
from movos.cli.staleness import data_cache
from movos.config import InferenceConfig
from movos.errors import MovosError
from movos.parts import accepted_by, build, flattened
from movos.sweeps.records import LAST_CHECKPOINT, WEIGHTS, RunRecord


def run(config: TrainConfig, folder: Path, record: RunRecord | None) -> None:
    """Only the first rank has a `record`."""
    # Imported here, so that `--help` and a misspelt option need not wait for torch.
    from movos.flow.estimators import FlowEstimator
    from movos.models.weights import weights_path
    from movos.pipeline import build_part, weights_setup
    from movos.training import runs
    from movos.training.modules import module_for

    is_trained = bool((earlier := RunRecord.read(folder)) and earlier.is_trained)
    if is_trained and not config.benchmark:
        return
    if not (config.network and config.flow and config.trainer):
        raise MovosError("Training needs a network, a flow and a trainer. Choose one of each.")
    if config.resume and Path(config.resume).suffix != ".ckpt":
        raise MovosError("resume= takes a last.ckpt. Use `movos resume` for a folder, and weights= for weights.")
    runs.seed(config.seed)
    flow, benchmark = build_part(config.flow, "flow", FlowEstimator), build(config.benchmark)
    cache, max_steps = data_cache(config), config.trainer["max_steps"]
    data = build(config.data, benchmark=benchmark, flow=flow, cache=cache, seed=config.seed, **config.coverage)

    checkpoint = Path(config.resume).expanduser() if config.resume else None
    if (folder / LAST_CHECKPOINT).is_file():
        checkpoint = folder / LAST_CHECKPOINT
    network = _starting_network(config, folder / WEIGHTS if is_trained else checkpoint or config.weights)
    if network.role == "matting" and config.benchmark:
        raise MovosError("No benchmark of masks can test the matting network. Set benchmark=none.")
    inference = config.inference_over(InferenceConfig())
    module = module_for(network.role)(network, flow, inference, config, build(config.optimisation))

    # The curves before this step stay.
    first_step = max_steps + 1 if is_trained else runs.steps_in(checkpoint)
    with open_trainer(config, folder, record, first_step) as trainer:
        if is_trained:
            module.logged_step = max_steps
        else:
            held_out = runs.train(trainer, module, data, checkpoint)
            if record:
                record.trained, record.held_out = True, held_out
                record.write(folder)
        if not data.test_clips:
            return
        before = None
        # A finished training may be tested again after the file that it started from has gone.
        if config.weights and weights_path(config.weights).is_file():
            before = type(module)(_starting_network(config, config.weights), flow, inference, config)
        runs.evaluate(trainer, module, data, weights_setup(WEIGHTS, folder / WEIGHTS) if record else {}, before)


def _starting_network(config: TrainConfig, source: str | Path | None) -> Any:
    from movos.models.weights import open_model

    if not source:
        network = _configured_network(config)
        if config.start_from and not network.start_from(open_model(config.start_from).build()):
            raise MovosError(f"This network cannot start from {config.start_from}. Set start_from=null.")
        return network
    classes = [part["_target_"] if part else None for part in (config.network, config.backbone)]
    loaded = open_model(source, *classes).build()
    wanted = json.loads(json.dumps(_configured_network(config, pretrained=False).settings))  # As a file stores them.
    for key, value in json.loads(json.dumps(loaded.settings)).items():
        if key != "size" and value != wanted.get(key):
            raise MovosError(
                f"{source} holds a network with {key}={value}, but this run has {key}={wanted.get(key)}. "
                "Use the experiment and the backbone that made the file."
            )
    return loaded


def _configured_network(config: TrainConfig, **changes: Any) -> Any:
    """A network takes one of our backbones by its name, and the user's own as its part of the config."""
    from movos.models.weights import role_of

    network, backbone = dict(config.network or {}), dict(config.backbone or {})
    if backbone.get("_target_", "movos.create_backbone") != "movos.create_backbone":
        if "backbone" not in network:
            raise MovosError(f"{network['_target_']} takes no backbone, so {backbone['_target_']} would not run.")
        if any(key.endswith("._target_") for key in flattened(backbone)):
            raise MovosError("Weights store a backbone's arguments, so give it plain values, with no other _target_.")
        name = backbone.pop("name", None)
        backbone.pop("pretrained", None)  # The network passes it on.
        network["backbone"] = backbone | (accepted_by(backbone["_target_"], name=name) if name else {})
    role_of(network["_target_"])  # Refuses a class that is no network.
    return build(network | {"_recursive_": False}, **accepted_by(network["_target_"], **changes))


main = partial(launch, "train")

if __name__ == "__main__":
    main()
