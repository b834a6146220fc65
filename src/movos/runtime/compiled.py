"""Running a program in OpenVINO. Compiled graphs are kept in the cache, so a later run needs no torch."""

import io
import threading
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from movos.files import default_cache, fingerprint, list_files, replacing
from movos.runtime import hardware
from movos.runtime.openvino import FLOATS, UNUSED, core, ov
from movos.runtime.program import Engines, Program, Runner

_CACHE_BYTES = 2 * 10**9
# A stored file is the CRC-32 of the rest, the precision padded with spaces, and the graph if there is one.
_CHECKSUM_END, _HEADER_END = 4, 16
Shapes = tuple[tuple[int, ...], ...]


class CompiledRunner:
    _compiling = threading.Lock()

    def __init__(self, program: Program, precision: str, callers: int, engines_used: Engines) -> None:
        self.program, self.precision, self.engines_used = program, precision, engines_used
        self.in_int8 = precision == "int8" or (precision == "auto" and hardware.has_int8_products())
        has_bfloat16 = "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.options: dict[str, Any] = {
            FLOATS: "bf16" if has_bfloat16 and precision != "float32" else "f32",
            "INFERENCE_NUM_THREADS": hardware.cores(),
            "NUM_STREAMS": str(callers),
            # Pinned threads would fight over the same cores with those of another process.
            "ENABLE_CPU_PINNING": False,
        }
        self.runners: dict[tuple[int, Shapes], Runner] = {}

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        # A graph from before a fork would wait for threads that are gone.
        key = hardware.fork_count(), tuple(array.shape for array in inputs)
        if key not in self.runners:
            with self._compiling:
                if key not in self.runners:
                    self.runners[key] = self._load(inputs)
        return self.runners[key](*inputs)

    def _load(self, examples: Sequence[np.ndarray]) -> Runner:
        inputs = [(array.shape, array.dtype.name) for array in examples]
        name = fingerprint(self.program.identity, inputs, self.in_int8, self.options[FLOATS], _environment())
        path, is_kept = default_cache() / "graphs" / f"{name}.blob", self.program.identity is not None
        # OpenVINO reuses its idle threads, which a fork has lost. With no streams, the caller's thread does the work.
        options = (
            self.options | {"NUM_STREAMS": "0", "INFERENCE_NUM_THREADS": 1} if hardware.fork_count() else self.options
        )
        if is_kept and (stored := _read(path, options)):
            graph, precision = stored
        else:
            from movos.runtime.compilation import compile_module

            graph, precision = compile_module(self.program.module(), examples, options, self.in_int8)
            if is_kept:
                _write(path, graph, precision)
        if graph is None:
            return self._in_torch
        self.engines_used.add(("openvino", precision))
        return _Graph(graph)

    @cached_property
    def _in_torch(self) -> Runner:
        from movos.runtime.eager import EagerRunner

        # Its outputs go on to compiled graphs, which take arrays.
        program = replace(self.program, is_opaque=False)
        return EagerRunner(program, "cpu", "auto" if self.in_int8 else self.precision, self.engines_used)


class _Graph:
    """Each caller at one time has a request of its own."""

    def __init__(self, graph: ov.CompiledModel) -> None:
        self.graph = graph
        self.idle: list[ov.InferRequest] = []

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        try:
            request = self.idle.pop()
        except IndexError:
            request = self.graph.create_infer_request()
        outputs = request.infer(list(inputs), share_inputs=True)
        self.idle.append(request)
        return [array for port, array in outputs.items() if UNUSED not in "".join(port.names)]


def _read(path: Path, options: dict[str, Any]) -> tuple[ov.CompiledModel | None, str] | None:
    """What `compile_module` gave, or None if the file is missing or damaged. OpenVINO itself runs damaged weights."""
    try:
        stored = np.fromfile(path, np.uint8)
        if stored[:_CHECKSUM_END].tobytes() != _checksum(stored.data) or len(stored) < _HEADER_END:
            return None
        precision, blob = stored[_CHECKSUM_END:_HEADER_END].tobytes().decode().strip(), stored[_HEADER_END:]
        options = options | {FLOATS: "f32"} if precision == "float32" else options
        graph = core().import_model(ov.Tensor(blob), "CPU", options) if len(blob) else None
    except (OSError, RuntimeError):
        return None
    with suppress(OSError):
        path.touch()
    return graph, precision


def _write(path: Path, graph: ov.CompiledModel | None, precision: str) -> None:
    blob = io.BytesIO()
    if graph is not None:
        graph.export_model(blob)
    stored = bytearray(_CHECKSUM_END) + precision.encode().ljust(_HEADER_END - _CHECKSUM_END) + blob.getbuffer()
    stored[:_CHECKSUM_END] = _checksum(memoryview(stored))
    # A cache that cannot be written only costs time.
    with suppress(OSError):
        with replacing(path) as scratch:
            scratch.write_bytes(stored)
        _drop_least_recently_used(path.parent)


def _checksum(stored: memoryview) -> bytes:
    return zlib.crc32(stored[_CHECKSUM_END:]).to_bytes(_CHECKSUM_END)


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
