"""Where the visits meet the world. Only `_tick` and the studio run off the event loop."""

import asyncio
import contextlib
import functools
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from agora.capture.plugins import describe, make
from agora.errors import AgoraError
from agora.runtime.preview.config import ServeConfig
from agora.runtime.preview.encoding import VideoEncoder, as_jpeg, compose
from agora.runtime.preview.feed import Feed
from agora.runtime.preview.game import Game, Tick
from agora.runtime.preview.lobby import Lobby, Person
from agora.runtime.preview.newest import Newest
from agora.runtime.preview.recording import Recording
from agora.runtime.preview.reports import game_report, status_report
from agora.runtime.preview.studio import Frames, Studio
from agora.runtime.preview.ticker import keep_time
from agora.store.camera import layout_for
from agora.store.manifests import Json
from agora.store.progress import Progress
from agora.world.kinds import HEROES
from agora.world.protocols import Renderer, World
from agora.world.state import PLAYERS
from agora.world.trajectory import TrajectoryBuilder

MOST_WATCHERS = 8
REPORT_TICKS = 2


@dataclass(eq=False)
class Guest:
    """A person while connected."""

    person: Person
    replaced: Callable[[], None]
    """Called when another connection claims the person."""
    view: int = 0
    feed: Feed = field(default_factory=Feed)
    reports: Newest[tuple[Tick, Json]] = field(default_factory=Newest)


class Room:
    def __init__(self, config: ServeConfig, progress: Progress) -> None:
        world, renderer = make(config.world, World), make(config.renderer, Renderer)
        layout_for(renderer)
        self.backdrop = _rehearse(world, renderer, config)
        self.config, self.report = config, game_report(config, renderer.size)
        self.lobby = Lobby(config.hold_seconds)
        self.guests: dict[Person, Guest] = {}
        self.ticks = 0
        self.failure: BaseException | None = None
        self._game, self._studio = Game(world, config), Studio(renderer)
        self.recording = Recording(config, progress) if config.record is not None else None
        self._views, self._shown = 0, 0.0
        self._present: list[int] = []
        # Watchers share one thread, so that any number of them slow only each other.
        self._player_workers = ThreadPoolExecutor(PLAYERS, "agora-player")
        self._watcher_workers = ThreadPoolExecutor(1, "agora-watcher")

    @contextlib.asynccontextmanager
    async def running(self, stop: threading.Event) -> AsyncIterator[None]:
        """Play while the block lasts. If the world or the renderer fails, `stop` is set."""
        self._loop = asyncio.get_running_loop()
        jobs = {
            "world": functools.partial(keep_time, self._tick, stop),
            "renderer": functools.partial(self._studio.run, self._show_later),
        }
        threads = [
            threading.Thread(target=self._guard, args=(part, job, stop), name=f"agora-{part}")
            for part, job in jobs.items()
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            self._studio.close()
            for thread in threads:
                thread.join()
            self._player_workers.shutdown(cancel_futures=True)
            self._watcher_workers.shutdown(cancel_futures=True)

    def admit(self, guest: Guest) -> bool:
        """False if there is no room even to watch."""
        person = guest.person
        self.lobby.arrive(person)
        if len(self.lobby.watchers) > MOST_WATCHERS:
            self.lobby.leave(person)
            return False
        if earlier := self.guests.get(person):
            person.controls.release()
            earlier.replaced()
        self.guests[person] = guest
        self._assign_views()
        return True

    def dismiss(self, guest: Guest, for_good: bool) -> None:
        if self.guests.get(guest.person) is guest:
            del self.guests[guest.person]
            (self.lobby.leave if for_good else self.lobby.drop)(guest.person)
            self._assign_views()

    def follow_next(self, guest: Guest) -> None:
        guest.view = next((slot for slot in self._present if slot > guest.view), -1)
        self._assign_views()

    def counters(self) -> Json:
        return {
            "time": time.monotonic(),
            "ticks": self.ticks,
            "ticks_drawn": self._studio.drawn,
            "seats_taken": sum(map(bool, self.lobby.seats)),
            "visitors": [
                {
                    "slot": self.lobby.slot_of(person),
                    "route": "webrtc" if guest.feed.webrtc else "websocket",
                    "frames_sent": guest.feed.sent,
                }
                for person, guest in self.guests.items()
            ],
        }

    def _guard(self, part: str, job: Callable[[], None], stop: threading.Event) -> None:
        try:
            job()
        except Exception as error:
            self.failure = AgoraError(f"the {part} failed: {describe(error)}")
            self.failure.__cause__ = error
            stop.set()

    def _tick(self) -> None:
        began, views = time.monotonic(), self._views
        if not views:
            # With nobody there the world waits, so a lone player loses nothing to a dropped line.
            if self.recording:
                self.recording.cut("players_changed")
            return
        tick = self._game.step(self.lobby.seats)
        self._studio.offer(tick, began, views)
        self.ticks += 1
        if self.recording:
            self.recording.add(tick)
        if self.ticks % REPORT_TICKS == 0:
            self._loop.call_soon_threadsafe(self._report, tick)

    def _report(self, tick: Tick) -> None:
        kinds = tick.state["characters"]["kind"][:PLAYERS]
        self._present = [slot for slot, kind in enumerate(kinds) if kind]
        self.lobby.update()
        self._assign_views()
        status = status_report(tick, len(self.lobby.watchers))
        for person, guest in self.guests.items():
            playing = person in tick.seats
            if playing or person in self.lobby.watchers:
                guest.reports.put((tick, status | {"view": guest.view, "playing": playing}))

    def _assign_views(self) -> None:
        for person, guest in self.guests.items():
            if (slot := self.lobby.slot_of(person)) is not None:
                guest.view = slot
            elif guest.view not in self._present:
                guest.view = min(self._present, default=0)
        self._views = max((guest.view + 1 for guest in self.guests.values()), default=0)

    def _show_later(self, frames: Frames, seconds: float) -> None:
        if seconds:
            self._loop.call_soon_threadsafe(self._loop.call_later, seconds, self._show, frames)
        else:
            self._loop.call_soon_threadsafe(self._show, frames)

    def _show(self, frames: Frames) -> None:
        if frames.time <= self._shown:
            return
        self._shown = frames.time
        for person, guest in self.guests.items():
            if guest.view < len(frames.pictures):
                seated = person in self.lobby.seats
                workers = self._player_workers if seated else self._watcher_workers
                guest.feed.offer(frames, guest.view, workers)


def _rehearse(world: World, renderer: Renderer, config: ServeConfig) -> bytes:
    """Compile every kernel and try a user's parts before anyone joins. Returns a JPEG picture."""
    game, seats = Game(world, config), tuple(Person("", hero) for hero in HEROES[:PLAYERS])
    try:
        ticks = [game.step(seats) for _ in range(renderer.frames_per_call)]
        # On a GPU, each number of views is compiled separately.
        for views in range(PLAYERS, 0, -1):
            pictures, scenes = Studio(renderer).draw(ticks, views)
        TrajectoryBuilder(ticks[0].before, 1).add(ticks[0].outcome, ticks[0].state)
    except AgoraError:
        raise
    except Exception as error:
        raise AgoraError(f"the world or the renderer failed: {describe(error)}") from error
    frames = Frames(0.0, pictures[:, 0], scenes[:, 0])
    VideoEncoder().encode(compose(frames, 0, compare=True), 0.0)
    return as_jpeg(compose(frames, 0, compare=False))
