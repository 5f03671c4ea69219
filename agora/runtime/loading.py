"""From a run's folder, or `package.module:factory`, to a `World` or a `Renderer`."""

import functools
import os
from pathlib import Path

from agora.capture.plugins import Maker, is_plugin, plugin
from agora.errors import AgoraError, needing_extra
from agora.runtime.runs import WEIGHTS, load_arrays, read_config, read_notes
from agora.world.protocols import Renderer, World

Spec = str | os.PathLike[str]


def world_factory(spec: Spec) -> Maker:
    return _maker(os.fspath(spec), "sim")


def renderer_factory(spec: Spec) -> Maker:
    return _maker(os.fspath(spec), "renderer")


def load_world(run: Path) -> World:
    with needing_extra("train"):
        import torch

        from agora.models.simulation import Simulation, SimulationConfig
        from agora.runtime.world_server import WorldServer
    config = read_config(run, "sim")
    arrays, _ = load_arrays(run / WEIGHTS)
    try:
        settings = SimulationConfig(**config["model"])
        with torch.device("meta"):
            wanted = {name: tuple(x.shape) for name, x in Simulation(settings).state_dict().items()}
    except (KeyError, TypeError, ValueError, RuntimeError, ZeroDivisionError) as error:
        raise AgoraError(f"{run} has model settings that make no sense: {error}") from None
    if wanted != {name: values.shape for name, values in arrays.items()}:
        raise AgoraError(f"the weights in {run} do not fit the model that its config describes")
    with torch.random.fork_rng([]):
        model = Simulation(settings)
    model.load_state_dict({name: torch.from_numpy(values) for name, values in arrays.items()})
    # With a tick's few rows, a CPU multiplies faster by weights that lie column by column.
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.weight.data = layer.weight.data.T.contiguous().T
    return WorldServer(model)


def load_renderer(run: Path) -> Renderer:
    from agora.models.layers.rendering import LayersRenderer

    read_config(run, "renderer")
    return LayersRenderer(load_arrays(run / WEIGHTS)[0])


def _maker(spec: str, kind: str) -> Maker:
    if not os.path.isdir(spec):
        if is_plugin(spec):
            return plugin(spec)
        raise AgoraError(f"{spec!r} is neither a run's folder nor package.module:factory")
    run = Path(spec).absolute()
    preset, digest = read_config(run, kind).get("preset"), read_notes(run / WEIGHTS)["digest"]
    load = load_world if kind == "sim" else load_renderer
    return Maker(functools.partial(load, run), f"{preset} {digest[:12]}")
