"""Running a program in torch itself."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from movos.runtime.devices import choose_dtype, exact_float32, refuse_forked_cuda
from movos.runtime.program import Buffer, Engines, Program


class EagerRunner:
    """Weights and inputs stay float32. In bfloat16, autocast lowers only the operations that can bear it."""

    engine = "torch"

    def __init__(self, program: Program, device: str, precision: str, engines_used: Engines) -> None:
        refuse_forked_cuda(device)
        self.device, self.engines_used = torch.device(device), engines_used
        self.is_opaque = program.is_opaque
        self.in_bfloat16 = choose_dtype(self.device, precision) == torch.bfloat16
        self.module = program.module().eval().requires_grad_(False).to(self.device, torch.float32)
        self.module.to(memory_format=torch.channels_last)

    def __call__(self, *inputs: Buffer) -> list[Buffer]:
        refuse_forked_cuda(self.device.type)
        outputs = self._forward(self._tensors(inputs))
        return outputs if self.is_opaque else [output.cpu().numpy() for output in outputs]

    def _tensors(self, inputs: Sequence[Buffer]) -> list[Tensor]:
        return [
            each if isinstance(each, Tensor) else torch.tensor(np.ascontiguousarray(each), device=self.device)
            for each in inputs
        ]

    @torch.inference_mode()
    def _forward(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        # Entered in float32 too, which shuts out a trainer's own autocast. CUDA graphs cannot use its cache.
        dtype = torch.bfloat16 if self.in_bfloat16 else None
        autocast = torch.autocast(self.device.type, dtype, enabled=self.in_bfloat16, cache_enabled=False)
        with autocast, nullcontext() if self.in_bfloat16 else exact_float32(self.device):
            outputs = self.module(*(each.float() if each.is_floating_point() else each for each in inputs))
        self.engines_used.add((self.engine, "bfloat16" if self.in_bfloat16 else "float32"))
        return [output.float() for output in outputs]


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: list[Tensor]


class CudaGraphRunner(EagerRunner):
    """Records the kernels once for each set of shapes, which saves launching them one by one."""

    engine = "cuda_graphs"
    # Graphs cannot be recorded side by side, and the graphs of one runner share their memory.
    _turn = threading.Lock()

    def __init__(self, program: Program, device: str, precision: str, engines_used: Engines) -> None:
        super().__init__(program, device, precision, engines_used)
        self.recordings: dict[tuple[tuple[int, ...], ...], _Recording] = {}
        self.pool = torch.cuda.graph_pool_handle()
        # torch's own stream for recording lies on the first GPU that used it, and records nothing of another.
        self.stream = torch.cuda.Stream(self.device)

    @torch.inference_mode()
    def __call__(self, *inputs: Buffer) -> list[Buffer]:
        refuse_forked_cuda(self.device.type)
        shapes = tuple(tuple(each.shape) for each in inputs)
        with self._turn, torch.cuda.device(self.device):
            tensors = self._tensors(inputs)
            if shapes not in self.recordings:
                self.recordings[shapes] = self._record([tensor.clone() for tensor in tensors])
            recording = self.recordings[shapes]
            for recorded, tensor in zip(recording.inputs, tensors, strict=True):
                recorded.copy_(tensor)
            recording.graph.replay()
            # The next replay overwrites the recording's own outputs.
            return [output.clone() if self.is_opaque else output.cpu().numpy() for output in recording.outputs]

    def _record(self, inputs: list[Tensor]) -> _Recording:
        # cuDNN and cuBLAS set themselves up on the first calls, which a recording must not hold.
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            for _ in range(2):
                self._forward(inputs)
        torch.cuda.current_stream().wait_stream(self.stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self.pool, stream=self.stream, capture_error_mode="thread_local"):
            outputs = self._forward(inputs)
        return _Recording(graph, inputs, outputs)
