"""The processes that `torchrun` starts for one run. A process on its own is the only rank.

Decisions travel between CPUs, through gloo, so that agreeing on one never waits for a GPU.
"""

import contextlib
import importlib
import os
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as distributed

from agora.base.errors import AgoraError

RENDEZVOUS = "AGORA_RENDEZVOUS"
"""Set to `file:///path` for the ranks to meet through a file, and not at torchrun's port."""
TIMEOUT = timedelta(minutes=30)
"""For another rank: the main one may be writing a large checkpoint to a slow disk."""

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    """Every rank must call the same methods in the same order."""

    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    local_world_size: int = 1

    @property
    def is_main(self) -> bool:
        """The one that reads and writes the run's folder, and prints."""
        return self.rank == 0

    def max(self, *values: float) -> list[float]:
        """The largest of each value, over all ranks."""
        return self._all_reduce(values, distributed.ReduceOp.MAX)

    def mean(self, value: float) -> float:
        return self._all_reduce([value], distributed.ReduceOp.SUM)[0] / self.world_size

    def broadcast(self, value: Value) -> Value:
        """The main rank's value."""
        box = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(box, 0, device=torch.device("cpu"))
        return box[0]

    def barrier(self) -> None:
        self.max(0)

    def _all_reduce(self, values: Sequence[float], operation: Any) -> list[float]:
        if self.world_size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(tensor, operation)
        return tensor.tolist()


SINGLE_PROCESS = Ranks()


@contextlib.contextmanager
def process_group() -> Iterator[Ranks]:
    """Join torchrun's process group, if there is one.

    The first rank to fail raises its error. The others, which fail for the same reason or because
    they have lost it, exit without a word.
    """
    ranks = _from_environment()
    if ranks.world_size == 1:
        yield ranks
        return
    # Imported later, its default arguments would keep the group and its threads alive, and one of
    # those can abort the process as Python shuts down.
    importlib.import_module("torch.distributed.nn")
    store = _connect(ranks)
    try:
        yield ranks
        ranks.barrier()
    except KeyboardInterrupt:
        if not ranks.is_main:
            raise SystemExit(130) from None
        raise
    except Exception:
        # The group is left standing: taking it down would wait for ranks that may be stuck.
        if not _first_to_fail(store):
            raise SystemExit(1) from None
        raise
    distributed.destroy_process_group()


def _from_environment() -> Ranks:
    if os.environ.get("WORLD_SIZE", "1") == "1":
        return SINGLE_PROCESS
    names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
    try:
        return Ranks(*(int(os.environ[name]) for name in names))
    except (KeyError, ValueError):
        raise AgoraError(
            f"WORLD_SIZE is set, so {', '.join(names)} must all be numbers: "
            "start with torchrun, or unset WORLD_SIZE"
        ) from None


def _connect(ranks: Ranks) -> distributed.Store:
    if ranks.local_world_size == ranks.world_size:
        for loopback in {"lo", "lo0"} & {name for _, name in socket.if_nameindex()}:
            os.environ.setdefault("GLOO_SOCKET_IFNAME", loopback)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", loopback)
    gpus = torch.cuda.is_available() and distributed.is_nccl_available()
    address = os.environ.get(RENDEZVOUS, "env://")
    try:
        store, _, _ = next(
            distributed.rendezvous(address, ranks.rank, ranks.world_size, timeout=TIMEOUT)
        )
        # torchrun's store outlives the ranks that it restarts.
        store = distributed.PrefixStore(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"), store)
        distributed.init_process_group(
            "cpu:gloo,cuda:nccl" if gpus else "gloo",
            store=store,
            rank=ranks.rank,
            world_size=ranks.world_size,
            timeout=TIMEOUT,
        )
    except (RuntimeError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise AgoraError(f"cannot meet the other ranks at {address}: {reason}") from None
    return store


def _first_to_fail(store: distributed.Store) -> bool:
    try:
        return store.add("failures", 1) == 1
    except RuntimeError:  # the store has gone with the rank that held it
        return False
