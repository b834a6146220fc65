"""`movos flow`: fills the flow cache ahead of a run. Stopped at any point, it goes on where it was."""

from functools import partial

from movos.cli.launch import launch
from movos.cli.schemas import FlowConfig
from movos.cli.staleness import data_cache
from movos.parts import build


def run(config: FlowConfig) -> None:
    from movos.data.flow_cache import FlowCache

    flows = FlowCache(build(config.flow), data_cache(config))
    frames = [(clip, stem) for clip in build(config.benchmark).load() for stem in clip.frames]
    computed = flows.fill(frames, config.workers)
    print(f"Computed {computed} flow images, and {len(frames) - computed} were already there, in {flows.folder}")


main = partial(launch, "flow", run)
