"""A toolkit for multi-agent world models. Only what this module exports is public."""

import contextlib
import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agora.adapters.opening import open_data as open  # noqa: F401
    from agora.api import evaluate as evaluate
    from agora.api import load as load
    from agora.base.errors import AgoraError as AgoraError
    from agora.capture.environments.record import record as record
    from agora.capture.recorder import Recorder as Recorder
    from agora.dataset.clips import Clips as Clips
    from agora.engine.drawing import draw as draw
    from agora.formats.video_log.run import import_recording as import_recording
    from agora.prowl.loops.config import ProwlConfig as ProwlConfig
    from agora.prowl.loops.learner import PPOLearner as PPOLearner
    from agora.prowl.loops.run import run_prowl as run_prowl
    from agora.runtime.inference.dungeon.parallel import parallel_env as parallel_env
    from agora.runtime.inference.dungeon.vector import vector_env as vector_env
    from agora.runtime.inference.learned_env import make as make
    from agora.world.protocols import Policy as Policy
    from agora.world.protocols import Renderer as Renderer
    from agora.world.protocols import World as World
    from agora.world.worlds import LedgerWorld as LedgerWorld

# Each is imported when first used, so that `import agora` and `agora --help` are instant.
_EXPORTS = {
    "AgoraError": "agora.base.errors:AgoraError",
    "Clips": "agora.dataset.clips:Clips",
    "LedgerWorld": "agora.world.worlds:LedgerWorld",
    "PPOLearner": "agora.prowl.loops.learner:PPOLearner",
    "Policy": "agora.world.protocols:Policy",
    "ProwlConfig": "agora.prowl.loops.config:ProwlConfig",
    "Recorder": "agora.capture.recorder:Recorder",
    "Renderer": "agora.world.protocols:Renderer",
    "World": "agora.world.protocols:World",
    "draw": "agora.engine.drawing:draw",
    "import_recording": "agora.formats.video_log.run:import_recording",
    "evaluate": "agora.api:evaluate",
    "load": "agora.api:load",
    "make": "agora.runtime.inference.learned_env:make",
    "open": "agora.adapters.opening:open_data",
    "parallel_env": "agora.runtime.inference.dungeon.parallel:parallel_env",
    "record": "agora.capture.environments.record:record",
    "run_prowl": "agora.prowl.loops.run:run_prowl",
    "vector_env": "agora.runtime.inference.dungeon.vector:vector_env",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'agora' has no attribute {name!r}")
    module, _, attribute = _EXPORTS[name].partition(":")
    from agora.base.errors import needing_extra

    with needing_extra("train") if _needs_torch(name) else contextlib.nullcontext():
        return getattr(importlib.import_module(module), attribute)


def __dir__() -> list[str]:
    # `help` fetches every name that is listed, and would stop at one whose extra is absent.
    has_torch = importlib.util.find_spec("torch") is not None
    return sorted(name for name in _EXPORTS if has_torch or not _needs_torch(name))


def _needs_torch(name: str) -> bool:
    return _EXPORTS[name].startswith("agora.prowl")
