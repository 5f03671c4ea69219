"""`agora.load` and `agora.evaluate`: what the commands do with runs, from Python."""

import contextlib
import os
import tempfile
import weakref
from collections.abc import Mapping
from typing import Any

from agora.base.documents import Json
from agora.base.errors import AgoraError, needing_extra
from agora.base.plugins import Factory, members_of
from agora.runtime.inference import loading
from agora.runtime.runs import read_config, run_at
from agora.store.files.folders import Location
from agora.world.protocols import Renderer, World

_origins: weakref.WeakKeyDictionary[Any, Factory] = weakref.WeakKeyDictionary()
"""Of the models that `load` made."""


def load(run: Location, *, preset: str | None = None, device: str | None = None) -> Any:
    """The `World`, `Renderer` or `Policy` in a run's folder or URL, or of a shipped run's name.

    Args:
        preset: For a run of your own model, its package.module:factory. Nothing is imported
            unless you name it. The trained module is then the result, or its `module`.
        device: For a model that can use a GPU, such as "cuda:1". By default one is used if present.
    """
    folder, presets = run_at(run), [preset] if preset else []
    config = read_config(folder, "sim", "renderer", "decoder", "agents", "team", "policy")
    spec = folder.url if folder.local else str(run)
    if config["kind"] == "renderer":
        factory = loading.renderer_factory(spec, device, None, presets)
    elif config["kind"] == "sim":
        factory = loading.world_factory(spec, presets)
    elif config["kind"] == "team":
        with needing_extra("train"):
            from agora.prowl.dungeon.team import team_factory
        factory = team_factory(folder)
    else:
        factory = loading.policy_factory(spec, config.get("game", {}).get("own"))
    model = factory.build()
    with contextlib.suppress(TypeError):
        _origins[model] = factory
    return model


def evaluate(
    dataset: Any,
    *,
    renderer: Any = None,
    sim: Any = None,
    out: "Location | None" = None,
    maps: int = 30,
    clips: int = 30,
    play_minutes: float = 5,
    features: str | None = None,
    overwrite: bool = False,
) -> Json:
    """Score models on a dataset's test split, as `agora eval world` does, and return the scores.

    `renderer` and `sim` are each a model, a run's folder or package.module:factory; or several of
    those, in a list or in a dict by name. `out` is the folder for the report, if one is wanted.
    `features` names an encoder, such as "facebook/dinov2-small", which is then downloaded.
    """
    from agora.runtime.evaluation import world

    sims, renderers = _several(sim), _several(renderer)
    factories = [_factory(one, World) for one in sims.values()]
    factories += [_factory(one, Renderer) for one in renderers.values()]
    config = world.EvaluationConfig(
        sims=tuple(factories[: len(sims)]),
        renderers=tuple(factories[len(sims) :]),
        names=tuple(name if isinstance(name, str) else "" for name in (*sims, *renderers)),
        maps=maps,
        clips=clips,
        play_minutes=play_minutes,
        features=features,
        overwrite=overwrite,
        resume=False,  # A model in memory may have changed since an interrupted call.
    )
    with tempfile.TemporaryDirectory() as scratch:
        return world.evaluate(dataset, scratch if out is None else out, config)


def _several(given: Any) -> Mapping[Any, Any]:
    if isinstance(given, Mapping):
        return {str(name): model for name, model in given.items()}
    return dict(
        enumerate(given if isinstance(given, list | tuple) else [given] * (given is not None))
    )


def _factory(given: Any, protocol: type) -> Factory:
    if isinstance(given, str | os.PathLike):
        return (
            loading.world_factory(given) if protocol is World else loading.renderer_factory(given)
        )
    if isinstance(given, type):
        return Factory(given, given.__name__)
    if not any(hasattr(given, member) for member in (*members_of(protocol), "columns")):
        raise AgoraError(
            f"a {type(given).__name__} is not a {protocol.__name__}, or a run's folder"
        )
    origin = next((made for model, made in _origins.items() if model is given), None)
    return (origin or Factory(object, type(given).__name__))._replace(build=lambda: given)
