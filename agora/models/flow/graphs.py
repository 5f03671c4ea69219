"""CUDA graphs: a sampler's thousands of small kernels, launched as one."""

import threading
from collections.abc import Callable

import torch
from torch import Tensor

_recording = threading.Lock()


class Graphed:
    """A function of tensors, recorded once for each size of batch, and then replayed."""

    def __init__(self, function: Callable[..., Tensor], device: torch.device) -> None:
        self._function, self._device = function, device
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, *arguments: Tensor) -> Tensor:
        """The result is valid until the next call."""
        with torch.cuda.device(self._device):
            if (batch := len(arguments[0])) not in self._graphs:
                self._graphs[batch] = self._record([each.clone() for each in arguments])
            graph, inputs, result = self._graphs[batch]
            for target, source in zip(inputs, arguments, strict=True):
                target.copy_(source)
            graph.replay()
        return result

    def _record(self, inputs: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        with _recording:
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):  # Compiling and tuning cannot be recorded.
                for _ in range(2):
                    self._function(*inputs)
            # Other threads may be drawing on other devices meanwhile.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                result = self._function(*inputs)
        return graph, inputs, result
