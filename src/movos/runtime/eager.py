"""Running a program in torch itself."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from movos.runtime.devices import choose_dtype
from movos.runtime.program import Program


class EagerRunner:
    def __init__(self, program: Program, device: str, precision: str) -> None:
        self.device = torch.device(device)
        self.dtype = choose_dtype(self.device, precision)
        self.module = program.module().eval().requires_grad_(False).to(self.device, self.dtype)
        self.module.to(memory_format=torch.channels_last)

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        outputs = self._forward([torch.tensor(np.ascontiguousarray(array), device=self.device) for array in inputs])
        return [output.cpu().numpy() for output in outputs]

    @torch.inference_mode()
    def _forward(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        # A trainer's own precision must not reach in here.
        with torch.autocast(self.device.type, enabled=False):
            outputs = self.module(*(each.to(self.dtype) if each.is_floating_point() else each for each in inputs))
        return [output.float() for output in outputs]


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    pinned_inputs: list[Tensor]
    inputs: list[Tensor]
    outputs: list[Tensor]
    pinned_outputs: list[Tensor]


class CudaGraphRunner(EagerRunner):
    """Records the kernels once for each set of shapes. Launching them one by one takes longer than they run."""

    # Graphs cannot be recorded side by side, and the graphs of one runner share their memory.
    _turn = threading.Lock()

    def __init__(self, program: Program, device: str, precision: str) -> None:
        super().__init__(program, device, precision)
        self.recordings: dict[tuple[tuple[int, ...], ...], _Recording] = {}
        self.pool = torch.cuda.graph_pool_handle()

    @torch.inference_mode()
    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        shapes = tuple(array.shape for array in inputs)
        with self._turn, torch.cuda.device(self.device):
            if shapes not in self.recordings:
                self.recordings[shapes] = self._record(inputs)
            recording = self.recordings[shapes]
            for array, pinned, tensor in zip(inputs, recording.pinned_inputs, recording.inputs, strict=True):
                pinned.numpy()[...] = array
                tensor.copy_(pinned, non_blocking=True)
            recording.graph.replay()
            for pinned, tensor in zip(recording.pinned_outputs, recording.outputs, strict=True):
                pinned.copy_(tensor, non_blocking=True)
            torch.cuda.current_stream().synchronize()
            return [pinned.numpy().copy() for pinned in recording.pinned_outputs]

    def _record(self, arrays: Sequence[np.ndarray]) -> _Recording:
        pinned = [torch.tensor(np.ascontiguousarray(array)).pin_memory() for array in arrays]
        inputs = [tensor.to(self.device) for tensor in pinned]
        # cuDNN and cuBLAS set themselves up on the first calls, which a recording must not hold.
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(2):
                self._forward(inputs)
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self.pool, capture_error_mode="thread_local"):
            outputs = self._forward(inputs)
        return _Recording(graph, pinned, inputs, outputs, [torch.empty(each.shape).pin_memory() for each in outputs])
