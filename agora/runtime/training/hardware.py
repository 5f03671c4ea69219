"""Device and precision, chosen from what the machine has."""

import contextlib
from dataclasses import dataclass

import torch

from agora.errors import AgoraError


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool

    def __str__(self) -> str:
        return f"{self.device}, {'bfloat16' if self.bfloat16 else 'float32'}"

    def autocast(self) -> contextlib.AbstractContextManager:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)


def choose_hardware(name: str | None, cpu_only: bool) -> Hardware:
    """A CUDA GPU if there is one, in bfloat16 if it has that natively; otherwise float32.

    CPUs stay in float32: emulated bfloat16 is tens of times slower.
    """
    if name is None:
        name = "cuda" if torch.cuda.is_available() and not cpu_only else "cpu"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise AgoraError(f"cannot use device {name!r}: {str(error).splitlines()[0]}") from None
    if cpu_only and device.type != "cpu":
        raise AgoraError(f"this model trains on the CPU only, not on {name}")
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return Hardware(device, native)
