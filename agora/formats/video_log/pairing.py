"""Step three: videos and logs, paired tick by tick and cut into episodes, before any writing."""

import dataclasses
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from agora.base.errors import AgoraError
from agora.formats.video_log.actions import TickActions, TickStates
from agora.formats.video_log.clock import EARLY, Placement, TimedRows, by_frames, by_times
from agora.formats.video_log.config import LONGEST_SIDE, ImportConfig, alternatives, matches
from agora.formats.video_log.image_names import drop_image_names
from agora.formats.video_log.readers import read_table
from agora.formats.video_log.roles import InputLog
from agora.formats.video_log.table import Table, in_order, some
from agora.formats.video_log.timeline import (
    SLACK,
    FrameSource,
    JoinedVideo,
    lay_out,
    uneven_steps,
    usual_gap,
    usual_rate,
)
from agora.formats.video_log.times import LogTimes, read_times
from agora.media.image_sequence import ImageSequence
from agora.media.video_reader import VideoReader

MOST_VIEWS = 16


class Pairing:
    """`spans` has each episode's first and last tick on the `timeline`. `notes` are for the user.

    Logs are paths or tables: in a list, or in a dict by player.
    """

    def __init__(
        self,
        paths: Sequence[str],
        actions: Sequence[Any] | Mapping[str, Any],
        states: Sequence[Any] | Mapping[str, Any],
        options: ImportConfig,
    ) -> None:
        self._config = config = options.with_format()
        self._notes: list[str] = []
        self.views = self._open(paths)
        self.videos = [part for view in self.views for part in view.parts]
        self.size = self._size()
        self.has_actions = bool(actions)
        """Without a log, one with only frame numbers stands in."""
        if not actions and options.format:
            raise AgoraError("--format describes a log: name that with --actions")
        numbers = pa.table({"frame": np.arange(len(self.views[0].times))})
        self.logs = [self._read(actions or [numbers], False)]
        self.logs += [self._read(states, True)] if states else []
        self._check_options(options)

        self._clocks = [view.times for view in self.views]
        self._starts: dict[tuple[int, int | None], tuple[LogTimes, float]] = {}
        """For a view, or a part of one: the first timed log on it, and its time at the start."""
        timed = any({"time", "sync"} & log.roles.keys() for log in self.logs)
        if len(self.views) > 1 and not (timed or config.offsets):
            if len(set(map(len, self._clocks))) == 1:
                self._clocks = [self._clocks[0]] * len(self.views)
                self._notes.append("The videos have as many frames, and are paired frame by frame.")
        placements = [self._place(log) for log in self.logs]
        shifts = self._shifts(placements[0])
        clocks = [clock + shift for clock, shift in zip(self._clocks, shifts, strict=True)]
        self.timeline = lay_out(clocks, config.fps)
        rows = [
            self._on_timeline(*both, shifts) for both in zip(self.logs, placements, strict=True)
        ]
        self.actions = TickActions(rows[0], config)
        self.states = TickStates(rows[-1], config) if states or self.logs[0].states else None
        self.spans = self._cut()
        one_each = len(self.views) == len(self.actions.agents)
        self.slots = [view * one_each for view in range(len(self.views))]
        """With a view for each agent, they go together in order."""

    @property
    def notes(self) -> list[str]:
        lines = []
        for video in self.videos:
            times, (width, height) = video.times, video.size
            lines.append(
                f"{video.name}: {len(times):,} frames of {width}x{height} from {times[0]:g} to "
                f"{times[-1]:.3f} s, {usual_rate(times):g} a second, {video.colours}"
            )
            lines += [f"  it {note}" for note in video.notes]
        for log in self.logs[not self.has_actions :]:
            lines += [
                f"{f.name}: {f.rows.stop - f.rows.start:,} rows, {f.form}" for f in log.table.files
            ]
            lines += [f"  {note}" for note in dict.fromkeys(log.notes)]
            if {"time", "frame"} <= log.roles.keys():
                lines.append(
                    f"  {log.header('frame')} is not used; --ignore {log.header('time')} goes by it"
                )
            for role in (role for role in log.roles if role not in ("time", "frame", "event")):
                lines.append(f"  {role} is in {log.header(role)} (else pass --column {role}=NAME)")
        return lines + self._notes

    def _open(self, paths: Sequence[str]) -> list[JoinedVideo]:
        config = self._config
        count = (config.views or 1) if config.join else len(paths)
        if not 1 <= count <= MOST_VIEWS or not paths:
            raise AgoraError(
                f"a recording has 1 to {MOST_VIEWS} videos, one a view, not {len(paths)}; "
                "for consecutive parts of one view, pass --join"
            )
        if len(paths) % count:
            raise AgoraError(f"{len(paths)} videos cannot be shared equally among --views {count}")
        if len(config.offsets) not in (0, 1, count):
            raise AgoraError(f"pass --offset once, or once for each view: {count} times")
        readers: list[FrameSource] = [
            ImageSequence(path, config.fps)
            if os.path.isdir(path)
            else VideoReader(path, config.matrix)
            for path in paths
        ]
        parts = len(paths) // count
        views = [JoinedVideo(readers[at : at + parts]) for at in range(0, len(paths), parts)]
        for view in views if parts > 1 else ():
            names = [part.name for part in view.parts]
            warning = "" if names == in_order(names) else " That is not the order of their names."
            self._notes.append(f"One view is joined from {', '.join(names)}.{warning}")
        return views

    def _size(self) -> tuple[int, int]:
        first = self.videos[0]
        size = self._config.size or first.size
        if not self._config.size and any(video.size != size for video in self.videos):
            sizes = ", ".join("{} is {}x{}".format(one.name, *one.size) for one in self.videos)
            raise AgoraError(f"all views need one size, but {sizes}: pass --size")
        if max(size) > LONGEST_SIDE:
            raise AgoraError(
                f"{first.name} is {size[0]}x{size[1]}, and a stored frame's side may be "
                f"{LONGEST_SIDE:,} at most: pass --size"
            )
        return size

    def _targets(self, files: int) -> list[tuple[int, int | None]]:
        """The view, and the part of it if any, that each of so many logs goes with."""
        views, parts = range(len(self.views)), range(len(self.views[0].parts))
        if files == len(self.videos) > len(views):
            return list(itertools.product(views, parts))
        return [(file if files == len(views) else 0, None) for file in range(files)]

    def _read(self, sources: Sequence[Any] | Mapping[str, Any], states: bool) -> InputLog:
        logs = list(sources.values() if isinstance(sources, Mapping) else sources)
        paths = [os.fspath(log) for log in logs if isinstance(log, str | os.PathLike)]
        if len(set(map(os.path.abspath, paths))) < len(paths):
            raise AgoraError("the same log is given twice")
        labels = [f"player_{number}" for number in range(len(logs))]
        names = [os.path.basename(path) for path in paths]
        if len(paths) < len(logs):
            names = [f"table {number + 1}" for number in range(len(logs))]
        tables = [read_table(*both, self._config) for both in zip(logs, names, strict=True)]
        if isinstance(images := self.videos[0], ImageSequence):
            for table in tables:
                self._notes += drop_image_names(table, images)
        # The logs of a view's parts are one player's.
        parts = len(self.views[0].parts) if self._targets(len(logs))[0][1] is not None else 1
        players = _distinguishing(paths[::parts]) if len(paths) == len(logs) else labels
        players = list(map(str, sources)) if isinstance(sources, Mapping) else players
        if states and len(self.logs[0].who.values) == len(logs) // parts:
            players = self.logs[0].who.values
        named = len(logs) > parts or isinstance(sources, Mapping)
        owners = [players[number // parts] for number in range(len(logs))] if named else []
        log = InputLog(Table.concatenate(tables), self._config, owners, states)
        optional = log.keys or self._config.empty
        for name, table in itertools.product([*log.roles.values(), *log.actions], tables):
            if name in log.table.headers and name not in table.headers and not optional:
                raise AgoraError(
                    f"{table.name} has no column {name!r}. Several logs are those of several "
                    "players, or of a video's parts, and need the same columns"
                )
        return log

    def _check_options(self, options: ImportConfig) -> None:
        """Whatever the user said must have a use."""
        tables, first = [log.table for log in self.logs], self.logs[0]
        known = dict.fromkeys(n for table in tables for n in (*table.columns, *table.headers) if n)
        for flag, patterns in (
            ("--column", options.columns.values()),
            ("--ignore", options.ignore),
            ("--sum", options.sums),
            ("--values", options.values),
            ("--type", options.types),
        ):
            for part in (
                p for whole in patterns if whole not in known for p in alternatives(whole)
            ):
                if not any(matches(name, part) for name in known):
                    raise AgoraError(
                        f"{flag}: no log has a column {part!r}, only {some(list(known))}"
                    )
        roles = {*itertools.chain(*(log.roles for log in self.logs)), "key", "action", "state"}
        for role in (role for role, name in options.columns.items() if name and role not in roles):
            if role != "agent" or "entity" not in roles:
                raise AgoraError(
                    f"--column {role}={options.columns[role]} has no use in these logs"
                )
        if options.keys and not (first.keys or first.key_lists):
            raise AgoraError(
                f"--keys is for key events or lists of keys, and {first.name} has none"
            )
        if options.first_frame is not None and all("time" in log.roles for log in self.logs):
            raise AgoraError("--first-frame is for a log with frame numbers and no times")
        if len(options.offsets) == 1 and "time" not in roles:
            raise AgoraError(
                f"--offset is a time on the log's clock, and {first.name} has no times: "
                "pass --column time=NAME, or with frame numbers --first-frame"
            )
        if options.time_unit and not roles & {"time", "sync"}:
            self._notes.append("--time-unit is not used, as no log has times.")
        if len(self.logs) > 1 and first.states:
            first.notes.append(f"the state is that of --states, and not {some(first.states)}")

    def _place(self, log: InputLog) -> list[Placement]:
        """Each file's rows, on the clock of its own view."""
        config, placements = self._config, []
        for file, (view, part) in zip(
            log.table.files, self._targets(len(log.table.files)), strict=True
        ):
            joined, clock = self.views[view], self._clocks[view]
            video = joined.parts[part or 0]
            first, stop = (0, None) if part is None else joined.starts[part : part + 2]
            if "time" not in log.roles:
                # A part's last row leads to the first frame of the next.
                placements.append(by_frames(log, file, clock[first : stop and stop + 1], config))
                continue
            own = clock[first:stop] - (shift := clock[first] - video.times[0])
            times = read_times(log.table, log.roles["time"], file, config.time_unit, np.ptp(own))
            like, start = self._starts.get((view, part), (times, None))
            if config.offsets and (start is None or not _same_clock(like, times, np.ptp(own))):
                given = min(view, len(config.offsets) - 1)
                like = (
                    self._starts.get((given, part and 0), (times,))[0] if start is None else times
                )
                start = like.moment(config.offsets[given]) + clock[first] - self._clocks[given][0]
                log.notes.append(f"the first frame is at {config.offsets[given]}, as --offset says")
            elif not _same_clock(like, times, np.ptp(own)):
                start = None
            placement = by_times(log, file, times, own, config, start, video.origin)
            self._starts.setdefault((view, part), (times, placement.start))
            placements.append(dataclasses.replace(placement, seconds=placement.seconds + shift))
        return placements

    def _shifts(self, placements: list[Placement]) -> list[float]:
        """What puts each view on the clock of the first."""
        config, log, clocks = self._config, self.logs[0], self._clocks
        starts = [clock[0] for clock in clocks]
        known = [
            self._starts.get((view, None)) or self._starts.get((view, 0))
            for view in range(len(clocks))
        ]
        if len(config.offsets) > 1:
            times = known[0][0] if known[0] else LogTimes(np.zeros(1), "")
            starts = [
                one[1] if one else times.moment(o)
                for one, o in zip(known, config.offsets, strict=True)
            ]
        elif "sync" in log.roles:
            starts = self._synchronized(placements)
        elif all(one and one[0].dated for one in known):
            starts = [one[1] for one in known if one]
        elif len(placements) == 1 < len(clocks) and not config.offsets:
            lengths, covered = list(map(np.ptp, clocks)), np.ptp(placements[0].seconds)
            if (
                abs(covered - sum(lengths))
                < min(lengths) / 3 + len(clocks) * usual_gap(clocks[0])
                < covered - max(lengths)
            ):
                raise AgoraError(
                    f"{log.name} is as long as the videos together. If they are consecutive parts "
                    "of one view, pass --join; if they are views, --offset with the log's time at "
                    "their first frame"
                )
        delays = [start - starts[0] for start in starts]
        if len(clocks) > 1 and clocks[0] is not clocks[1]:
            self._notes.append(
                f"The videos start at {', '.join(f'{delay:g}' for delay in delays)} s (else pass "
                "--offset for each), and only the time that all of them show is kept."
            )
        return [clocks[0][0] + delay - own[0] for delay, own in zip(delays, clocks, strict=True)]

    def _synchronized(self, placements: list[Placement]) -> list[float]:
        """When each view began, to the nearest frame, by a clock that the players' logs share."""
        log, frame, starts = self.logs[0], usual_gap(self._clocks[0]), dict[int, float]()
        files = log.table.files
        for file, placement, (view, _) in zip(
            files, placements, self._targets(len(files)), strict=True
        ):
            elapsed = placement.seconds - self._clocks[view][0]
            times = read_times(
                log.table, log.roles["sync"], file, self._config.time_unit, np.ptp(elapsed)
            )
            starts.setdefault(view, float(np.median(times.seconds - elapsed)))
            if (drift := np.ptp(times.seconds - elapsed) / frame) > 2:
                log.notes.append(f"in {file.name}, the shared clock drifts by {drift:,.0f} frames")
        delays = [starts.get(view, starts[0]) - starts[0] for view in range(len(self.views))]
        return [round(delay / frame) * frame for delay in delays]

    def _on_timeline(
        self, log: InputLog, placements: list[Placement], shifts: list[float]
    ) -> TimedRows:
        moved = []
        for placement, (view, _) in zip(placements, self._targets(len(placements)), strict=True):
            own, main = self._clocks[view], self._clocks[0]
            if not placement.step and own is not main:
                # A row goes with its frame, which a tick shows even if it is a little late.
                slack = SLACK * min(usual_gap(own), usual_gap(main))
                lasts = placement.lasts - slack if placement.lasts else slack
                placement = dataclasses.replace(placement, step=slack / (1 - EARLY), lasts=lasts)
            moved.append(dataclasses.replace(placement, seconds=placement.seconds + shifts[view]))
        return TimedRows(log, moved, self.timeline.times)

    def _cut(self) -> list[tuple[int, int]]:
        """An episode ends where the log says so, or after --ticks."""
        actions, config, rate = self.actions, self._config, self.timeline.rate
        covered = np.flatnonzero(anyone := np.asarray(actions.present.any(0)))
        if not len(covered):
            raise AgoraError(
                f"no row of {self.logs[0].name} has a frame before and after it: see --offset"
            )
        first, last = int(covered[0]), int(covered[-1]) + 1
        over = ~actions.present
        for flag in ("terminated", "truncated"):
            over = over | actions.results.get(flag, False)
        over = over.all(0) & anyone
        # A flag that stays up marks one end, and what follows is no play.
        after = over & np.append(False, over[:-1])
        after[actions.beginnings] = False
        edges = sorted({first, last, *(np.flatnonzero(over) + 1).tolist(), *actions.beginnings})
        self.endings = {last, *actions.beginnings}
        if count := int(after.sum()):
            reward = actions.results.get("reward", np.zeros(actions.present.shape))[:, after].sum()
            self._notes.append(
                f"Ticks after an episode's end, while its flag stays up, are left out: {count:,}"
                + f", with a reward of {reward:g}" * bool(reward)
            )
        if config.fps is None and (uneven := uneven_steps(self._clocks[0])):
            self._notes.append(
                f"Every frame is a tick, though {uneven:,} of them last longer or shorter than the "
                f"rest. --fps {rate:g} makes even ticks, by repeating or skipping frames."
            )
        if first or last < len(anyone):
            self._notes.append(
                f"The log covers only part of the video: {first:,} frames at the start and "
                f"{len(anyone) - last:,} at the end are left out."
            )
        return [
            (tick, min(tick + (config.ticks or stop), stop))
            for start, stop in itertools.pairwise(edges)
            for tick in range(start, stop, config.ticks or stop)
            if not after[start]
        ]


def _same_clock(first: LogTimes, second: LogTimes, length: float) -> bool:
    apart = max(
        first.seconds.min() - second.seconds.max(), second.seconds.min() - first.seconds.max()
    )
    return apart <= length or (first.dated and second.dated)


def _distinguishing(paths: Sequence[str]) -> list[str]:
    """Players' names: the words in which their logs' names differ, or else their folders'."""
    stems = [os.path.splitext(os.path.basename(path))[0] for path in paths]
    folders = [os.path.basename(os.path.dirname(os.path.abspath(path))) for path in paths]
    for texts in (stems, folders):
        words = [re.findall(r"[^\W_]+", text) for text in texts]
        differing = [c for c in itertools.zip_longest(*words, fillvalue="") if len(set(c)) > 1]
        # Prefer one word, and not the time at which each recording began.
        alone = [c for c in differing if len(set(c)) == len(c) and all(c) and not c[0].isdigit()]
        names = ["_".join(filter(None, row)) for row in zip(*(alone[:1] or differing), strict=True)]
        if len(set(names) - {""}) == len(paths):
            return [f"player_{name}" if name.isdigit() else name for name in names]
    return [f"player_{number}" for number in range(len(paths))]
