"""A whole import: fitting a recording into a capture, and writing the episodes that it lacks."""

import dataclasses
import json
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from agora.adapters.opening import mark_finished
from agora.base.documents import Json, digest_of
from agora.base.errors import AgoraError
from agora.base.progress import Progress, escaped
from agora.capture.steps import StepWriter, check_views
from agora.formats.video_log.config import ImportConfig
from agora.formats.video_log.keys import key_name
from agora.formats.video_log.pairing import Pairing
from agora.formats.video_log.timeline import FrameSource
from agora.store.capacity import disk_forecast
from agora.store.collection import Data
from agora.store.episode import FRAMES
from agora.store.files.drafts import sweep
from agora.store.files.folders import Folder, Location
from agora.store.games import GameSpec, begin_recording, named_game
from agora.store.manifests import MANIFEST, Part
from agora.store.schema import EPISODES, HEADER, check_settings, check_target, read_header
from agora.store.streams import picture_layout

_SHRINKS, _LOSSY_SHRINKS = 3, 15
"""Roughly how much decoded video shrinks without loss, and then with it, for the estimate."""
_RATE_SLACK = 0.02
_PREVIEW_TICKS = 10
_RECORDINGS_COMPARED = 200
_CHECKSUM = "the checksum of --{}"


def import_recording(
    videos: Any,
    actions: Any = None,
    out: "Location | None" = None,
    *,
    states: Any = None,
    dry_run: bool = False,
    **options: Any,
) -> Data | None:
    """Add a screen recording and its log to the capture at `out`, as `agora import` does.

    `videos` is a path, or a list of them. `actions` and `states` are each a path, an Arrow table
    or whatever converts to one (a DataFrame, a dict of columns, a list of rows as dicts); or one of
    those for each player, in a list or in a dict by name. With no `actions`, the episodes have no
    action columns. `options` are the command's, such as
    `fps=20, size=(320, 180), offset=1.5, ignore=["stats.*"], column={"time": "milli"}`.

    What was understood is printed to stderr. Returns the capture; with `dry_run`, it prints the
    first ticks, writes nothing and returns None.
    """
    paths = [str(one) for one in ([videos] if isinstance(videos, str | os.PathLike) else videos)]
    config = ImportConfig.from_options(options)
    job = ImportJob(out, paths, _logs(actions), _logs(states), config, _PrintedNotes())
    if dry_run:
        print(preview_table(job.preview()))
        return None
    return job.write()


class _PrintedNotes(Progress):
    def note(self, message: str) -> None:
        print(escaped(message), file=sys.stderr)


def _logs(given: Any) -> Sequence[Any] | Mapping[str, Any]:
    """One log may itself be a list of rows or a dict of columns."""

    def is_log(value: Any) -> bool:
        if isinstance(value, dict):
            return all(isinstance(cells, list | np.ndarray) for cells in value.values())
        rows = isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)
        return rows or isinstance(value, str | os.PathLike) or hasattr(value, "columns")

    if isinstance(given, Mapping) and all(map(is_log, given.values())):
        return given
    if isinstance(given, list | tuple) and not any(isinstance(one, Mapping) for one in given):
        return given
    return [] if given is None else [given]


class ImportJob:
    """Reads and pairs a recording, checks it against the capture, and says what it understood."""

    def __init__(
        self,
        out: "Location | None",
        videos: Sequence[str],
        actions: Sequence[Any] | Mapping[str, Any],
        states: Sequence[Any] | Mapping[str, Any],
        config: ImportConfig,
        progress: Progress,
        place: int | None = None,
    ) -> None:
        """With a `place` among several recordings, its episodes keep that order."""
        self._root = root = None if out is None else Folder.at(out)
        self._config, self._progress = config, progress
        header = read_header(root) if root and root.exists(HEADER) else None
        if root:
            settings = header["settings"] if header else {}
            check_target(root, "capture", settings | {"source": "import"})
        self._pairing = pairing = Pairing(videos, actions, states, config)
        rate, views = pairing.timeline.rate, len(pairing.views)
        if header and config.fps is None and abs(header["rate"] - rate) < _RATE_SLACK * rate:
            rate = header["rate"]  # no two recordings measure quite the same
        self._settings = {"source": "import", "size": pairing.size, "fps": rate, "views": views}
        self._settings |= {"quality": config.quality} if config.quality else {}
        try:
            if root and check_target(root, "capture", self._settings) and header:
                if bool(header["schema"]["action_space"]) != pairing.has_actions:
                    raise AgoraError(
                        f"{root} would mix recordings with actions and without: give each kind "
                        "its own folder. train renderer takes several datasets"
                    )
                pairing.actions.conform(header["schema"], root)
        finally:
            for note in pairing.notes:
                progress.note(note)
        if pairing.has_actions and not pairing.actions.columns:
            log = pairing.logs[0]
            why = ", ".join(f"{log.header(role)} is the {role}" for role in log.roles)
            why = "it holds no key, so list the game's with --keys" if log.key_lists else why
            raise AgoraError(f"{log.name} has no column left to be an action: {why or 'see above'}")
        self._game = GameSpec(
            rate=rate,
            streams={FRAMES: picture_layout(pairing.size).at_quality(config.quality)},
            action_space=pairing.actions.space,
            action_names=pairing.actions.names,
            agents=pairing.actions.agents if len(pairing.actions.agents) > 1 else (),
        )
        check_views(self._game.streams, views)
        self._id = ("" if place is None else f"{place:06}-") + _recording_id(pairing.videos)
        self._recipe = self._describe()
        done = self._already_there(root) if root else set()
        spans = {f"{self._id}-{number:05}": span for number, span in enumerate(pairing.spans)}
        self._missing = {name: span for name, span in spans.items() if name not in done}
        self._announce()

    def preview(self) -> Json:
        """What would be stored, with the first ticks in full."""
        pairing, rows = self._pairing, []
        actions, timeline, (first, last) = pairing.actions, pairing.timeline, pairing.spans[0]
        for tick in range(first, min(last, first + _PREVIEW_TICKS)):
            taken, results = actions.at(tick)
            for agent, values in taken.items():
                view = actions.agents.index(agent) * any(pairing.slots)
                row: Json = {"tick": tick - first, "seconds": round(float(timeline.times[tick]), 4)}
                row |= {"frame": int(timeline.frames[view][tick]), "agent": agent}
                action: Json = dict(zip(actions.space, map(float, values), strict=True))
                action |= {name: names[int(action[name])] for name, names in actions.names.items()}
                outcome = {role: by_agent[agent].item() for role, by_agent in results.items()}
                rows.append(row | {"action": action} | outcome)
        return {
            "episodes": len(pairing.spans),
            "ticks": sum(last - first for first, last in pairing.spans),
            "rate": self._game.rate,
            "agents": actions.agents,
            "action_space": actions.space,
            "first_ticks": rows,
        }

    def write(self) -> Data:
        if not (root := self._root):
            raise AgoraError("say where the capture goes, with --out; only --dry-run needs none")
        self._game = begin_recording(root, self._game, self._settings)
        sweep(root)
        try:
            if self._missing:
                self._write_episodes(root)
            return mark_finished(root)
        finally:
            sweep(root)

    def _describe(self) -> Json:
        """All that decides a recording's episodes, besides its videos."""
        recipe = dataclasses.asdict(self._config)
        if self._pairing.logs[0].keys:
            recipe["keys"] = tuple(dict.fromkeys(map(key_name, self._config.keys)))
        for flag, log in zip(("actions", "states"), self._pairing.logs, strict=False):
            recipe[_CHECKSUM.format(flag)] = ",".join(file.checksum for file in log.table.files)
        given = {k: v for k, v in recipe.items() if v not in (None, (), {}) and v is not False}
        return json.loads(json.dumps(given))

    def _already_there(self, root: Folder) -> set[str]:
        folder, same = root / EPISODES, ("offsets", "first_frame", _CHECKSUM.format("actions"))
        names = sorted(folder.names())

        def metadata(name: str) -> Json:
            return Part(folder / name).manifest()["episode"]["metadata"]

        done = {n for n in names if n.startswith(self._id) and folder.exists(f"{n}/{MANIFEST}")}
        for name in done:
            Part(folder / name).check_sizes()
        if done:
            check_settings(root, metadata(min(done))["import"], self._recipe)
        others = [] if done else [name for name in names if name.endswith("-00000")]
        for name in others[:_RECORDINGS_COMPARED]:
            other = metadata(name) if folder.exists(f"{name}/{MANIFEST}") else {"import": {}}
            if all(other["import"].get(key) == self._recipe.get(key) for key in same):
                self._progress.note(
                    f"Warning: the same rows of this log already went with {other['videos'][0]}. "
                    "If the videos are consecutive parts, import them together with --join."
                )
                break
        return done

    def _announce(self) -> None:
        pairing, game, note = self._pairing, self._game, self._progress.note

        def kind(name: str) -> str:
            numbers = "0 or 1" if game.action_space[name] else "a number"
            return f"{name} ({', '.join(game.action_names.get(name, [numbers]))})"

        agents, count = pairing.actions.agents, len(pairing.spans)
        kinds = ", ".join(map(kind, game.action_space))
        note(f"Actions: {kinds or 'none, as no log is given with --actions'}.")
        if len(agents) > 1:
            views = zip(pairing.views, pairing.slots, strict=True)
            following = ", ".join(f"{view.name} follows {agents[slot]}" for view, slot in views)
            note(f"Agents: {', '.join(agents)}; {following}.")
        ticks = sum(last - first for first, last in pairing.spans)
        made = f"{count:,} episodes" if count > 1 else "one episode; --ticks T cuts it"
        note(
            f"{ticks:,} ticks, {game.rate:g} a second, make {made}. A recording lies in one "
            "split: for validation and test sets, import more recordings."
        )
        if done := count - len(self._missing):
            note(f"{done:,} of {count:,} episodes are already there.")
        if self._missing and self._root:
            frames = sum(last - first + 1 for first, last in self._missing.values())
            expected = frames * len(pairing.views) * game.streams[FRAMES].row_bytes / _SHRINKS
            expected /= _LOSSY_SHRINKS if self._config.quality else 1
            note(disk_forecast(self._root, expected, ": --size, --fps and --quality need less"))

    def _write_episodes(self, root: Folder) -> None:
        pairing, progress, spans = self._pairing, self._progress, self._missing
        timeline, actions = pairing.timeline, pairing.actions
        shown = np.concatenate([np.arange(first, last + 1) for first, last in spans.values()])
        views = [
            view.frames(numbers[shown], pairing.size)
            for view, numbers in zip(pairing.views, timeline.frames, strict=True)
        ]
        progress.begin("Importing", len(shown), "frames")

        def seen(tick: int) -> tuple[Json, Json | None]:
            pictures = {FRAMES: [next(view) for view in views]}
            progress.advance()
            return pictures, pairing.states.at(tick) if pairing.states else None

        for name, (first, last) in spans.items():
            pictures, state = seen(first)
            metadata = {
                "import": self._recipe,
                "videos": [view.name for view in pairing.views],
                "first_frames": [int(numbers[first]) for numbers in timeline.frames],
                "seconds": [float(timeline.times[first]), float(timeline.times[last])],
            }
            with StepWriter(
                root,
                name,
                self._game,
                pictures,
                source={"world": "import"} | named_game(self._config.game),
                state=state,
                agents=actions.agents,
                slots=pairing.slots,
                # Cuts of one video share frames, however it is cut and in whichever capture.
                group=self._config.group or _recording_id(pairing.videos[:1]),
                metadata=metadata,
            ) as writer:
                for tick in range(first, last):
                    taken, results = actions.at(tick)
                    writer.step(taken, *seen(tick + 1), **results)
                flags = [flag for flag in ("terminated", "truncated") if flag in results]
                ended = [flag for flag in flags if any(results[flag].values())]
                writer.finish([*ended, "finished" if last in pairing.endings else "time_limit"][0])
        for video in pairing.videos:
            if video.resized_at is not None:
                progress.note(
                    f"{video.name} changes its size at frame {video.resized_at:,}; such frames are "
                    f"stretched to {pairing.size[0]}x{pairing.size[1]}."
                )


def _recording_id(videos: Sequence[FrameSource]) -> str:
    return "import-" + digest_of([video.digest for video in videos])[:12]


def preview_table(preview: Json) -> str:
    """`ImportJob.preview` for a terminal: a line for each tick and agent."""
    lines: list[list[str]] = []
    for row in preview["first_ticks"]:
        cells, place = [*row.items()], list(row).index("action")
        cells[place : place + 1] = row["action"].items()
        lines = lines or [[name for name, _ in cells]]
        lines.append([f"{cell:.8g}" if type(cell) is float else str(cell) for _, cell in cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines)
