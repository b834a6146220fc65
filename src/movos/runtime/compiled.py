"""Running a program in OpenVINO. Compiled graphs are kept in the cache, so a later run needs no torch."""

import io
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from movos.files import default_cache, fingerprint, list_files, replacing
from movos.runtime import hardware
from movos.runtime.openvino import UNUSED, core, ov
from movos.runtime.program import Program

_CACHE_BYTES = 2 * 10**9
_FLOATS = "INFERENCE_PRECISION_HINT"
Shapes = tuple[tuple[int, ...], ...]


class CompiledRunner:
    _compiling = threading.Lock()

    def __init__(self, program: Program, precision: str, callers: int) -> None:
        self.program = program
        self.in_int8 = precision == "int8" or (precision == "auto" and hardware.has_int8_products())
        has_bfloat16 = "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.options = {
            _FLOATS: "bf16" if has_bfloat16 and precision != "float32" else "f32",
            "INFERENCE_NUM_THREADS": hardware.cores(),
            "NUM_STREAMS": str(callers),
            # Pinned threads would fight over the same cores with those of another process.
            "ENABLE_CPU_PINNING": False,
        }
        self.graphs: dict[Shapes, tuple[ov.CompiledModel, list[ov.InferRequest]]] = {}

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        shapes = tuple(array.shape for array in inputs)
        if shapes not in self.graphs:
            with self._compiling:
                if shapes not in self.graphs:
                    self.graphs[shapes] = self._load(inputs), []
        graph, idle = self.graphs[shapes]
        try:
            request = idle.pop()
        except IndexError:
            request = graph.create_infer_request()
        outputs = request.infer(list(inputs), share_inputs=True)
        idle.append(request)
        return [array for port, array in outputs.items() if UNUSED not in "".join(port.names)]

    def _load(self, examples: Sequence[np.ndarray]) -> ov.CompiledModel:
        inputs = [(array.shape, array.dtype.name) for array in examples]
        name = fingerprint(self.program.identity, inputs, self.in_int8, self.options[_FLOATS], _environment())
        path, is_kept = default_cache() / "graphs" / f"{name}.blob", self.program.identity is not None
        # A graph that is missing or damaged is made again, and a cache that cannot be written only costs time.
        if is_kept:
            with suppress(OSError, RuntimeError):
                graph = core().import_model(ov.Tensor(np.fromfile(path, np.uint8)), "CPU", self.options)
                with suppress(OSError):
                    path.touch()
                return graph
        from movos.runtime.compilation import compile_module

        graph, is_as_asked = compile_module(self.program.module(), examples, self.options, self.in_int8)
        if is_kept and is_as_asked:
            graph.export_model(stream := io.BytesIO())
            with suppress(OSError):
                with replacing(path) as scratch:
                    scratch.write_bytes(stream.getbuffer())
                _drop_least_recently_used(path.parent)
        return graph


@cache
def _environment() -> str:
    """A graph holds for one processor, one OpenVINO and one state of the code that made it."""
    package = Path(__file__).parents[1]
    code = [path.read_text("utf-8") for part in ("models", "runtime") for path in list_files(package / part, {".py"})]
    return fingerprint(core().get_property("CPU", "FULL_DEVICE_NAME"), ov.get_version(), code)


def _drop_least_recently_used(folder: Path) -> None:
    total = 0
    for path in sorted(list_files(folder, {".blob"}), key=lambda path: -path.stat().st_mtime):
        if (total := total + path.stat().st_size) > _CACHE_BYTES:
            path.unlink()
