"""From what `--env` names to a Gymnasium or PettingZoo parallel environment."""

import contextlib
import glob
import importlib
import importlib.util
import os
import re
import sys
import tempfile
import warnings
from dataclasses import dataclass, field
from typing import Any

import gymnasium

from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.base.plugins import Plugin, describe, is_plugin
from agora.capture.environments.crafter import Crafter

_REGISTRARS = {
    r"ALE/.*|.*(NoFrameskip|Deterministic)-v\d+": ("ale_py", "ale-py"),
    r"Vizdoom.*": ("vizdoom.gymnasium_wrapper", "vizdoom"),
    r"(MiniGrid|BabyAI)-.*": ("minigrid", "minigrid"),
    r"MiniWorld-.*": ("miniworld", "miniworld"),
}
"""IDs, the module whose import registers them, and the package that holds it."""
_CRAFTER = re.compile(r"crafter(?P<kind>reward|noreward)?(-v1)?", re.IGNORECASE)
_TASK = re.compile(r"(?i:gate(-(?P<robots>\d{1,9}))?|(?P<flock>shepherd)(-(?P<level>easy|hard))?)")
_ROBOTS = {"arm": "agora.tasks.arm:Arm", "drone": "agora.tasks.drone:Drone"}
DUNGEON = "dungeon"
DUNGEON_DEFAULTS: Json = {"observation": "vector", "ticks_per_step": 4}
_ZOO_FAMILIES = ("butterfly", "sisl", "atari", "classic")
_PACKAGES = {"ale_py": "ale-py", "pygame": "pygame-ce", "Box2D": "'gymnasium[box2d]'"}


@dataclass(frozen=True)
class EnvFactory:
    """Makes the environment in any process, looking also in the folder where it was named."""

    name: str
    arguments: Json = field(default_factory=dict)
    folder: str = field(default_factory=os.getcwd)

    def __call__(self, **more: Any) -> Any:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        if self.folder not in sys.path:
            sys.path.append(self.folder)
        try:
            return adapted(self._make(more | self.arguments), f"{self.name} made")
        except AgoraError:
            raise
        except Exception as error:
            missing = error.__cause__ or error
            if isinstance(missing, ModuleNotFoundError) and missing.name:
                module = missing.name.partition(".")[0]
                raise self._needs(_PACKAGES.get(module, module)) from error
            raise AgoraError(f"cannot make {self.name}: {describe(error)}") from error

    def _make(self, arguments: Json) -> Any:
        name = self.name
        if is_plugin(name) and not self._names_an_id():
            return Plugin(name, self.folder).load()(**arguments)
        if match := _CRAFTER.fullmatch(name):
            defaults: Json = {"reward": str(match["kind"]).lower() != "noreward"}
            return Crafter(**defaults | arguments)
        if (match := _TASK.fullmatch(name)) and not _is_registered(name):
            return _task(match, arguments)
        if name == DUNGEON and not _is_registered(name):
            return Plugin("agora:parallel_env").load()(**DUNGEON_DEFAULTS | arguments)
        if name.lower() in _ROBOTS and not _is_registered(name):
            return Plugin(_ROBOTS[name.lower()]).load()(**arguments)
        for pattern, (module, package) in _REGISTRARS.items():
            if re.fullmatch(pattern, name):
                if not importlib.util.find_spec(module.partition(".")[0]):
                    raise self._needs(package)
                importlib.import_module(module)
        if ":" not in name and name not in gymnasium.registry and (zoo := _zoo_module(name)):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                found = importlib.import_module(zoo)
                if ".cooperative_pong_" in zoo:  # Without a render mode, it observes only black.
                    arguments = {"render_mode": "rgb_array"} | arguments
                if hasattr(found, "parallel_env"):
                    return found.parallel_env(**arguments)
                utilities = importlib.import_module("pettingzoo.utils")
                return utilities.turn_based_aec_to_parallel(found.env(**arguments))
        _quieten_atari()
        try:
            env = gymnasium.make(name, disable_env_checker=True, **arguments)
        except gymnasium.error.UnregisteredEnv as error:
            raise AgoraError(
                f"there is no environment {name!r}: {error} Name a Gymnasium ID, module:ID, "
                "a PettingZoo environment, Crafter, Gate-3, Shepherd-Hard, Arm, Drone or "
                "package.module:factory"
            ) from None
        if is_doom(env):
            _start_doom(env.unwrapped)
        return env

    def _names_an_id(self) -> bool:
        """`module:Name` is Gymnasium's form if the module registers that name and lacks it."""
        module, _, attribute = self.name.partition(":")
        try:
            imported = importlib.import_module(module)
        except Exception:
            return False
        return _is_registered(attribute) and not hasattr(imported, attribute)

    def _needs(self, package: str) -> AgoraError:
        return AgoraError(f"{self.name} needs the package {package}, which is not installed")


def _is_registered(name: str) -> bool:
    return any(spec.name == name for spec in gymnasium.registry.values())


def _task(named: re.Match[str], arguments: Json) -> Any:
    from agora.tasks.gate import Gate
    from agora.tasks.shepherd import Shepherd

    given: Json = {"robots": int(named["robots"])} if named["robots"] else {}
    given |= {"level": named["level"].lower()} if named["level"] else {}
    return (Shepherd if named["flock"] else Gate)(**given, **arguments)


def adapted(env: Any, origin: str) -> Any:
    """`env` as a Gymnasium or PettingZoo parallel environment. `origin` begins a refusal."""
    if isinstance(env, gymnasium.vector.VectorEnv) and not hasattr(env, "single_action_space"):
        raise AgoraError(
            f"{origin} a {type(env).__name__}, a vector that does not describe its single "
            "environments: wrap the parallel environment in agora.record before vectorising it"
        )
    if isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv):
        return env
    if type(env).__module__ == "crafter.env":
        return Crafter(env)
    if hasattr(env, "agent_iter"):
        raise AgoraError(
            f"{origin} a PettingZoo environment whose agents take turns: "
            "wrap it in pettingzoo.utils.turn_based_aec_to_parallel"
        )
    if is_parallel(env):
        return env
    raise AgoraError(
        f"{origin} a {type(env).__name__}, which is neither a gymnasium.Env "
        "nor a PettingZoo parallel environment"
    )


def is_parallel(env: Any) -> bool:
    return callable(getattr(env, "action_space", None)) and hasattr(env, "step")


def is_doom(env: Any) -> bool:
    return type(getattr(env, "unwrapped", env)).__module__.startswith("vizdoom.")


def _start_doom(core: Any) -> None:
    """Away from the working folder, where it would leave its settings and read them again."""
    game = core.game
    game.set_doom_config_path(os.devnull)
    if all(
        os.path.isabs(path)
        for path in (game.get_doom_scenario_path(), game.get_doom_game_path())
        if path
    ):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            game.init()
        # Both ends have opened the shared memory. With no name, it goes even if they are killed.
        if hasattr(game, "get_instance_id"):
            for path in glob.glob(f"/dev/shm/ViZDoom*{game.get_instance_id()}"):
                os.unlink(path)


def _quieten_atari() -> None:
    if ale := sys.modules.get("ale_py"):
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)


def _zoo_module(name: str) -> str | None:
    """The module of `pistonball`, `pistonball_v6`, `butterfly/pistonball-v6` and the like."""
    *family, short = re.split(r"[./]", re.sub(r"-(v\d+)$", r"_\1", name))
    if not short.isidentifier() or not short.islower():
        return None
    for package, part in [*(("pettingzoo", one) for one in _ZOO_FAMILIES), ("mpe2", "")]:
        spec = importlib.util.find_spec(package)
        if not spec or not spec.origin or not set(family) <= {package, part or "mpe"}:
            continue
        folder = os.path.join(os.path.dirname(spec.origin), part)
        files = os.listdir(folder) if os.path.isdir(folder) else []
        stem = re.sub(r"_v\d+$", "", short)
        found = [file[:-3] for file in files if re.fullmatch(rf"{stem}_v\d+\.py", file)]
        if found:
            newest = max(found, key=lambda module: (len(module), module))
            if short not in (stem, *found):
                raise AgoraError(f"the installed {package} has {newest}, and no {short}")
            return ".".join(filter(None, (package, part, newest if short == stem else short)))
    if short.startswith("simple") and not importlib.util.find_spec("mpe2"):
        raise AgoraError(f"{name} needs the package mpe2, which is not installed")
    return None
