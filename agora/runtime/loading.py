"""From a run's folder, or `package.module:factory`, to a `World`, `Renderer` or `Policy`."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from agora.agents.trained import Policies, Troupe
from agora.capture.plugins import Maker, is_plugin, plugin
from agora.errors import AgoraError, needing_extra
from agora.models.flow.config import SAMPLING_STEPS
from agora.runtime.runs import WEIGHTS, load_arrays, read_config, read_notes
from agora.store.manifests import Json
from agora.world.protocols import Renderer, World

if TYPE_CHECKING:
    from torch import nn

Spec = str | os.PathLike[str]
Network = TypeVar("Network", bound="nn.Module")
DEEPEST = 1000
"""Blocks in a network, so that a damaged config cannot keep the loader busy."""


def world_factory(spec: Spec) -> Maker:
    return _maker(os.fspath(spec), "sim", load_world)


def renderer_factory(spec: Spec, device: str | None = None, steps: int | None = None) -> Maker:
    """`device` and `steps`, of sampling, are settings of a flow renderer."""
    spec = os.fspath(spec)
    maker = _maker(spec, "renderer", functools.partial(load_renderer, device=device, steps=steps))
    if not os.path.isdir(spec) or not is_flow(read_config(Path(spec), "renderer")):
        if device is not None or steps is not None:
            flag = "--sampling-steps" if device is None else "--devices"
            raise AgoraError(f"{flag} is a setting of flow renderers, and {spec} is not one")
        return maker
    return Maker(maker.factory, f"{maker.description}, {steps or SAMPLING_STEPS}-step")


def policy_factory(spec: Spec, own_game: bool = True) -> Maker:
    """For agora's own game, or for another game's environment."""
    spec = os.fspath(spec)
    config = read_config(Path(spec), "decoder", "agents") if os.path.isdir(spec) else None
    if config and config["game"]["own"] != own_game:
        game = "another game: capture with --env" if own_game else "agora's own game: drop --env"
        raise AgoraError(f"{spec} learned to play {game}")
    if config and config["kind"] == "agents":
        run = Path(spec).absolute()
        return Maker(functools.partial(_load_troupe, run), load_policies(run).version)
    return _maker(spec, "decoder", load_decoder)


def load_policies(run: Path) -> Policies:
    """Of a run of `agora train agents`."""
    read_config(run, "agents")
    return Policies(load_arrays(run / WEIGHTS)[0])


def _load_troupe(run: Path) -> Troupe:
    return Troupe(load_policies(run))


def load_decoder(run: Path) -> Any:
    with needing_extra("train"):
        from agora.models.decoder import DecoderConfig, Player
        from agora.runtime.decoding import FramesPolicy, PlayersPolicy
    config = read_config(run, "decoder")
    player = load_network(run, config, DecoderConfig, Player)
    policy = FramesPolicy(player, config["game"]["action_space"])
    return PlayersPolicy(policy) if config["game"]["own"] else policy


def is_flow(config: Json) -> bool:
    return str(config.get("preset")).startswith("flow")


def load_world(run: Path) -> World:
    with needing_extra("train"):
        import torch

        from agora.models.simulation import Simulation, SimulationConfig
        from agora.runtime.world_server import WorldServer
    model = load_network(run, read_config(run, "sim"), SimulationConfig, Simulation)
    # With a tick's few rows, a CPU multiplies faster by weights that lie column by column.
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.weight.data = layer.weight.data.T.contiguous().T
    return WorldServer(model)


def load_renderer(run: Path, device: str | None = None, steps: int | None = None) -> Renderer:
    config = read_config(run, "renderer")
    if not is_flow(config):
        from agora.models.layers.rendering import LayersRenderer

        return LayersRenderer(load_arrays(run / WEIGHTS)[0])
    with needing_extra("train"):
        from agora.models.flow.config import FlowConfig
        from agora.models.flow.network import FlowNetwork
        from agora.models.flow.rendering import FlowRenderer
        from agora.runtime.training.hardware import choose_hardware
    where = choose_hardware(device, False).device
    network = load_network(run, config, FlowConfig, FlowNetwork).to(where)
    renderer = FlowRenderer(network, SAMPLING_STEPS if steps is None else steps)
    if renderer.reads == "actions":
        renderer.action_space = config.get("game", {}).get("action_space")
    return renderer


def load_network(
    run: Path, config: Json, settings_type: Callable[..., Any], build: Callable[[Any], Network]
) -> Network:
    """The network that a run's config describes, on the CPU, holding the run's weights."""
    import torch

    arrays, _ = load_arrays(run / WEIGHTS)
    try:
        settings = settings_type(**config["model"])
        if getattr(settings, "depth", 0) > DEEPEST:
            raise ValueError(f"the depth is over {DEEPEST}")
        with torch.device("meta"):
            network = build(settings)
    except (KeyError, TypeError, ValueError, RuntimeError, ZeroDivisionError, AgoraError) as error:
        raise AgoraError(f"{run} has model settings that make no sense: {error}") from None
    wanted = {name: tuple(values.shape) for name, values in network.state_dict().items()}
    if wanted != {name: values.shape for name, values in arrays.items()}:
        raise AgoraError(f"the weights in {run} do not fit the model that its config describes")
    if list(network.buffers()):  # These are computed, and not stored.
        with torch.random.fork_rng([]):
            network = build(settings)
    network.load_state_dict({name: torch.from_numpy(x) for name, x in arrays.items()}, assign=True)
    return network.requires_grad_(False).eval()


def _maker(spec: str, kind: str, load: Callable[[Path], Any]) -> Maker:
    if not os.path.isdir(spec):
        if is_plugin(spec):
            return plugin(spec)
        raise AgoraError(f"{spec!r} is neither a run's folder nor package.module:factory")
    run = Path(spec).absolute()
    preset, digest = read_config(run, kind).get("preset"), read_notes(run / WEIGHTS)["digest"]
    return Maker(functools.partial(load, run), f"{preset} {digest[:12]}")
