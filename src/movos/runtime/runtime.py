"""Choosing where, and in what precision, networks run."""

from dataclasses import dataclass, field

from movos.errors import MovosError
from movos.runtime import hardware
from movos.runtime.program import Engines, Program, Runner

PRECISIONS = ("auto", "float32", "bfloat16", "int8")
ENGINES = ("auto", "torch", "cuda_graphs")


@dataclass(frozen=True)
class Runtime:
    """docs/performance.md says what each `device`, `precision` and `engine` does, and what `auto` chooses."""

    device: str = "auto"
    precision: str = "auto"
    engine: str = "auto"
    _engines_used: Engines = field(default_factory=set, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name, choices in (("precision", PRECISIONS), ("engine", ENGINES)):
            if getattr(self, name) not in choices:
                raise MovosError(f"Unknown {name} {getattr(self, name)!r}. Choose from {', '.join(choices)}.")
        hardware.watch_forks()
        device = "cpu"
        if self.device != "cpu" and (self.device != "auto" or hardware.may_have_gpu()):
            from movos.runtime.devices import choose_device

            device = str(choose_device(self.device))
        object.__setattr__(self, "device", device)
        if self.precision == "int8" and not (self.uses_openvino and hardware.has_int8_products()):
            raise MovosError("int8 needs an x86 CPU with AVX-512 VNNI, and engine=auto. Use the precision auto.")
        if self.engine == "cuda_graphs" and not device.startswith("cuda"):
            raise MovosError(f"CUDA graphs need an NVIDIA GPU, and the device is {device}. Use the engine auto.")

    @property
    def uses_openvino(self) -> bool:
        return self.engine == "auto" and self.device == "cpu" and hardware.is_x86()

    @property
    def workers(self) -> int:
        """How many frames to work on side by side. A core of its own for each beats sharing each among all cores."""
        return min(hardware.cores(), 8) if self.uses_openvino or self.device.startswith("cuda") else 1

    @property
    def batch_size(self) -> int:
        return 1 if self.device == "cpu" else 8

    def load(self, program: Program, callers: int = 1) -> Runner:
        """`callers` is the number of threads that will call the runner at once, and so share the cores."""
        if self.uses_openvino:
            from movos.runtime.compiled import CompiledRunner

            return CompiledRunner(program, self.precision, callers, self._engines_used)
        from movos.runtime.eager import CudaGraphRunner, EagerRunner

        runner = CudaGraphRunner if self.engine == "cuda_graphs" else EagerRunner
        return runner(program, self.device, self.precision, self._engines_used)

    def ran(self) -> dict[str, str]:
        """The `device`, `engine` and `precision` that have computed so far, which may not be those asked for.

        Several are joined, as in `float32+int8` when one network fell back. Before the first call they are `none`.
        """
        engines = "+".join(sorted({engine for engine, _ in self._engines_used}))
        precisions = "+".join(sorted({precision for _, precision in self._engines_used}))
        return {"device": self.device, "engine": engines or "none", "precision": precisions or "none"}
