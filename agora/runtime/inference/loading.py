"""From a run's folder or URL, or `package.module:factory`, to a `World`, `Renderer` or `Policy`."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

from agora.agents.trained import MixedPolicy, Policies
from agora.base.devices import announce_device
from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.base.plugins import Factory, Plugin, is_plugin, plugin
from agora.models.registry import ModelEntry, model_of
from agora.runtime.runs import (
    SHIPPED,
    WEIGHTS,
    Place,
    names_run,
    read_config,
    read_notes,
    read_run,
    run_at,
)
from agora.store.files.folders import Folder
from agora.world.protocols import Renderer, World

Spec = str | os.PathLike[str]


def world_factory(spec: Spec, presets: Sequence[str] = ()) -> Factory:
    """`presets` name the code of a user's own models."""
    return _factory(os.fspath(spec), "sim", load_world, presets)


def renderer_factory(
    spec: Spec, device: str | None = None, steps: int | None = None, presets: Sequence[str] = ()
) -> Factory:
    """`device` and `steps`, of sampling, are refused by a model that has no such options."""
    spec = os.fspath(spec)
    load = functools.partial(load_renderer, device=device, steps=steps)
    factory, options = _factory(spec, "renderer", load, presets), {}
    if names_run(spec):
        options = _model_of(read_config(spec, "renderer")).options
    for name, flag, value in (("device", "devices", device), ("steps", "sampling-steps", steps)):
        if value is not None and name not in options:
            shown = Folder.at(spec) if names_run(spec) else spec  # A URL may hold a password.
            raise AgoraError(f"--{flag} is a setting of flow renderers, and {shown} is not one")
    if "steps" not in options:
        return factory
    return factory._replace(description=f"{factory.description}, {steps or options['steps']}-step")


def policy_factory(spec: Spec, own_game: bool = True) -> Factory:
    """For agora's own game, or for another game's environment."""
    spec = os.fspath(spec)
    config = read_config(spec, "decoder", "agents", "policy") if names_run(spec) else None
    if config and config.get("game", {}).get("own") != own_game:
        game = "another game: capture with --env" if own_game else "agora's own game: drop --env"
        raise AgoraError(f"{Folder.at(spec)} learned to play {game}")
    if config and config["kind"] == "agents":
        run = Folder.at(spec)
        return Factory(functools.partial(_load_agents, run), load_policies(run).version)
    if config and config["kind"] == "policy":
        return _factory(spec, "policy", functools.partial(load_model, kind="policy"))
    return _factory(spec, "decoder", _load_players if own_game else load_decoder)


def load_policies(run: Place) -> Policies:
    """Of a run of `agora train agents`."""
    return Policies(read_run(run, "agents").weights)


def _load_agents(run: Place) -> MixedPolicy:
    return MixedPolicy(load_policies(run))


def _load_players(run: Place) -> Any:
    from agora.runtime.inference.decoding import PlayersPolicy

    return PlayersPolicy(load_decoder(run))


def load_decoder(run: Place) -> Any:
    """A policy that reads frames."""
    return load_model(run, "decoder")


def load_world(run: Place, **given: Any) -> World:
    return load_model(run, "sim", **given)


def load_renderer(run: Place, device: str | None = None, **given: Any) -> Renderer:
    return load_model(run, "renderer", device=device, **given)


def load_model(run: Place, kind: str, **given: Any) -> Any:
    """What a run holds. An option is left out if it is None, or if the model does not take it."""
    saved = read_run(run, kind)
    model = _model_of(saved.config)
    load = model.module("inference").load
    options = {n: x if given.get(n) is None else given[n] for n, x in model.options.items()}
    if "device" in options:
        from agora.runtime.training.hardware import choose_hardware

        options["device"] = choose_hardware(options["device"], cpu_only=False).device
    device = str(options.get("device", "cpu"))
    announce_device(saved.config["preset"], device, can_use_gpu="device" in options)
    return load(saved, **options)


def _model_of(config: Json) -> ModelEntry:
    return model_of(config["kind"], str(config.get("preset")))


def _factory(
    spec: str, kind: str, load: Callable[..., Any], presets: Sequence[str] = ()
) -> Factory:
    if not names_run(spec):
        if is_plugin(spec):
            return plugin(spec)
        raise AgoraError(
            f"{spec!r} is neither a run's folder nor package.module:factory. "
            f"The shipped runs are {', '.join(SHIPPED)}"
        )
    run = run_at(spec)
    preset, digest = str(read_config(run, kind).get("preset")), read_notes(run / WEIGHTS)["digest"]
    code = {"code": _named_code(run, preset, presets)} if is_plugin(preset) else {}
    return Factory(functools.partial(load, run, **code), f"{preset} {digest[:12]}", run)


def _named_code(run: Folder, preset: str, presets: Sequence[str]) -> Plugin:
    """A run never chooses what is imported. If only one name is given, its code may have moved."""
    if preset not in presets and len(presets) != 1:
        raise AgoraError(
            f"{run} holds a model of your own, whose code is imported only if you name it. If you "
            f'trust it, pass --preset {preset}, or in Python agora.load(run, preset="{preset}")'
        )
    return Plugin(preset if preset in presets else presets[0])
