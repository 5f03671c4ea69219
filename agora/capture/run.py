"""A whole capture: what is left to do, how much disk it needs, and doing it."""

import contextlib
import functools
import tempfile
from collections.abc import Callable
from typing import TYPE_CHECKING

from agora.capture.config import CaptureConfig, EnvironmentConfig
from agora.capture.episodes import EpisodeSource
from agora.capture.farm import allowed_cores, run_farm
from agora.errors import AgoraError, needing_extra
from agora.store.collection import Data, mark_finished
from agora.store.drafts import sweep
from agora.store.folders import Folder, Location
from agora.store.manifests import MANIFEST
from agora.store.progress import SILENT, Progress, readable_size
from agora.store.schema import check_target
from agora.store.writer import EPISODES

if TYPE_CHECKING:
    from agora.capture.environments.source import EnvironmentSource

Config = CaptureConfig | EnvironmentConfig

MOST_WORKERS = 1024
FEW_WORKERS = 8
_FRAME_COST, _STEP_COST, _EPISODE_COST, _RAY_COST = 30, 100, 400, 400_000
"""Rough times, counted in stored ticks."""


def capture(
    path: Location, config: Config, workers: int | None = None, progress: Progress = SILENT
) -> Data:
    """Record whichever of the episodes the folder lacks."""
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise AgoraError(f"workers must be from 1 to {MOST_WORKERS}, not {workers}")
    root = Folder.at(path)
    resumed = check_target(root, "capture", config.settings())
    if isinstance(config, CaptureConfig) and config.total != config.episodes:
        progress.note(f"Recording {config.total} episodes, so that each start has {config.forks}.")
    numbers = _missing(root, config) if resumed else range(config.total)
    if len(numbers) < config.total:
        progress.note(
            f"{config.total - len(numbers)} of {config.total} episodes are already there."
        )
    sweep(root)
    try:
        if numbers:
            workers = workers or _default_workers(config, len(numbers))
            _record(root, config, numbers, min(workers, len(numbers)), progress)
        data = mark_finished(root)
    finally:
        sweep(root)
    return data


def _default_workers(config: Config, episodes: int) -> int:
    """Every allowed core, unless one would be done about as soon as Ray had started."""
    if isinstance(config, EnvironmentConfig):
        small = episodes * config.ticks * _STEP_COST < _RAY_COST
        return 1 if small and not config.policy else allowed_cores()
    tick_cost = 1 + config.frames * config.views * _FRAME_COST
    small = episodes * (_EPISODE_COST + config.ticks * tick_cost) < _RAY_COST
    return 1 if config.engine_only and small else allowed_cores()


def _missing(root: Folder, config: Config) -> list[int]:
    folder, ids = root / EPISODES, config.episode_ids(range(config.total))
    present = set(folder.holding(MANIFEST))
    return [number for number, name in enumerate(ids) if name not in present]


def _record(
    root: Folder, config: Config, numbers: list[int] | range, workers: int, progress: Progress
) -> None:
    with contextlib.closing(_source(config)) as source:
        # A rehearsal compiles the kernels once for all workers, and tries a user's parts before
        # the folder is bound to these settings.
        with Folder.at(tempfile.gettempdir()).writing(), tempfile.TemporaryDirectory() as scratch:
            source.record(Folder.at(scratch), 0, ticks=1)
        _announce(root, len(numbers) * source.episode_bytes(), progress)
        source.begin(root)
        progress.begin("Capturing", len(numbers), "episodes")
        if workers == 1:
            for number in numbers:
                source.record(root, number)
                progress.advance()
            return
    # This process joins in unless a user's part could crash it, or it would starve Ray's
    # thread of the GIL: drawing frames leaves that free, and few workers need little of it.
    drawing = isinstance(config, CaptureConfig) and config.engine_only and config.frames
    joins = drawing and workers <= FEW_WORKERS
    own_job = functools.partial(source.record, root) if joins else None
    prepare = functools.partial(_recorder, root, config)
    run_farm(prepare, numbers, workers, progress.advance, own_job)


def _source(config: Config) -> "EpisodeSource | EnvironmentSource":
    if isinstance(config, CaptureConfig):
        return EpisodeSource(config)
    with needing_extra("envs"):
        from agora.capture.environments.source import EnvironmentSource
    return EnvironmentSource(config)


def _recorder(root: Folder, config: Config) -> Callable[[int], None]:
    return functools.partial(_source(config).record, root)


def _announce(root: Folder, expected: int, progress: Progress) -> None:
    free = root.free_bytes()
    message = f"Expecting to use about {readable_size(expected)} of disk"
    if free is not None:
        message += f"; {readable_size(free)} is free"
        message += ", so it will probably fill up" if expected > free else ""
    progress.note(f"{message}.")
