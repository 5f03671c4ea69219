"""A learner on its hardware: compiled, with its activations recomputed, replicated or sharded."""

import contextlib
import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from agora.models.learner import Learner, Metrics
from agora.runtime.training.hardware import Hardware


@dataclass(frozen=True, kw_only=True)
class Scaling:
    """How a run is computed. It may change between the commands of one run.

    All but `accumulate` need a learner with a `network` and an `average`, each with `blocks`.
    """

    accumulate: int = 1
    """Batches for each step, on each rank."""
    shard: bool = False
    """Split the weights and the optimiser over the ranks, if there are several."""
    compile: bool = False
    checkpoint_activations: bool = False


class Placed:
    """Moves a learner to its device, and gives the loss whose gradients the ranks average.

    Only the first rank's weights count: the others' may be on the meta device.
    """

    def __init__(self, learner: Learner, hardware: Hardware, scaling: Scaling) -> None:
        self.loss: Callable[[Any], tuple[Tensor, Metrics]] = learner.loss
        if scaling.compile or scaling.checkpoint_activations:
            _rewrite_blocks(learner, scaling)
        if hardware.ranks.count == 1:
            learner.to(hardware.device)
            return
        first = {name: tensor.detach() for name, tensor in _tensors(learner).items()}
        learner.to("meta")
        if scaling.shard:
            _shard(learner, hardware)
        learner.to_empty(device=hardware.device)
        with torch.no_grad():
            for name, tensor in _tensors(learner).items():
                tensor.copy_(spread(first.pop(name), tensor, hardware))
        if not scaling.shard:
            self.loss = DistributedDataParallel(_Loss(learner), gradient_as_bucket_view=True)

    def accumulating(self, more_follow: bool) -> contextlib.AbstractContextManager:
        """Replicas exchange gradients once a step. Shards do every time, to hold only their own."""
        if more_follow and isinstance(self.loss, DistributedDataParallel):
            return self.loss.no_sync()
        return contextlib.nullcontext()


def spread(whole: Tensor, like: Tensor | None, hardware: Hardware) -> Tensor:
    """The first rank's tensor on every rank, split as `like` is. Others give a meta tensor."""
    if hardware.ranks.count == 1:
        return whole
    from torch.distributed.tensor import DTensor, distribute_tensor

    if hardware.ranks.first:
        whole = whole.to(hardware.device).contiguous()
    else:
        whole = torch.empty(whole.shape, dtype=whole.dtype, device=hardware.device)
    if isinstance(like, DTensor) and like.shape == whole.shape:
        return distribute_tensor(whole, like.device_mesh, like.placements)
    distributed.broadcast(whole.reshape(-1).view(torch.uint8), 0)  # not every dtype can travel
    return whole


def gathered(tensor: Tensor) -> Tensor:
    """The whole of a tensor that may be split. Every rank must ask."""
    tensor = tensor.detach()
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


class _Loss(nn.Module):
    """DDP watches one `forward`, and a loss may use weights outside its network's."""

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self.learner = learner

    def forward(self, batch: Any) -> tuple[Tensor, Metrics]:
        return self.learner.loss(batch)


def _tensors(learner: Learner) -> dict[str, Tensor]:
    return dict(learner.named_parameters()) | dict(learner.named_buffers())


def _rewrite_blocks(learner: Any, scaling: Scaling) -> None:
    """Replacing `forward` keeps the weights' names, and leaves FSDP's hooks outside the graph.

    The blocks are alike, so they share one compiled graph.
    """
    run: Callable[..., Any] = _recomputed if scaling.checkpoint_activations else _called
    if scaling.compile:
        # DDP would cut each graph up to overlap its messages, but blocks are small enough.
        torch._dynamo.config.optimize_ddp = False
        run = torch.compile(run, dynamic=False)
    for block in learner.network.blocks:
        block.forward = functools.partial(run, type(block).forward, block)


def _called(forward: Callable[..., Any], *inputs: Any, **named: Any) -> Any:
    return forward(*inputs, **named)


def _recomputed(forward: Callable[..., Any], *inputs: Any, **named: Any) -> Any:
    return checkpoint(forward, *inputs, use_reentrant=False, **named)


def _shard(learner: Any, hardware: Hardware) -> None:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    # It is about changing a network's output in place, which no loss here does.
    warnings.filterwarnings("ignore", "FSDP2-wrapped module .* returned a view tensor")
    mesh = init_device_mesh(hardware.device.type, (hardware.ranks.count,))
    # Blocks travel in the precision that autocast would give them. The rest, embeddings
    # included, is small and stays in float32.
    policy = MixedPrecisionPolicy(
        param_dtype=torch.bfloat16 if hardware.bfloat16 else None,
        reduce_dtype=torch.float32,
        cast_forward_inputs=False,
    )
    for network in (learner.network, learner.average):
        for block in network.blocks:
            fully_shard(block, mesh=mesh, mp_policy=policy)
        # The average has no backward pass to let go of its whole weights, which would go stale.
        fully_shard(network, mesh=mesh, reshard_after_forward=network is learner.average)
