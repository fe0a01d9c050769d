"""Replay a training step as a CUDA graph, so that the GPU never waits for Python."""

import gc
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_WARM_UP = 3


class Replay:
    """Calls `work` a few times, records it, and from then on replays the recording.

    `work` must take tensors whose shapes never change, and never read a value back from the GPU.
    The gradients that it leaves are overwritten in place by each replay.
    """

    def __init__(self, work: Callable[..., Tensor]) -> None:
        self.work, self.calls = work, 0
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        self.inputs: list[Tensor] = []
        self.result: Any = None

    def __call__(self, *batch: Tensor) -> Tensor:
        self.calls += 1
        if self.calls <= _WARM_UP:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                result = self.work(*batch)
            torch.cuda.current_stream().wait_stream(self.stream)
            return result
        if not self.inputs:
            self.inputs = [tensor.clone() for tensor in batch]
            gc.collect()  # or an earlier model's graph may be freed while this one is recorded
            # The loader's thread goes on pinning memory meanwhile.
            with torch.cuda.graph(self.graph, None, self.stream, "thread_local"):
                self.result = self.work(*self.inputs)
        for kept, tensor in zip(self.inputs, batch, strict=True):
            kept.copy_(tensor)
        self.graph.replay()
        return self.result.clone()
