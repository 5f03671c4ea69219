"""A renderer that reads actions, played as the whole game."""

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.base.plugins import Factory, make
from agora.media.renderer import Renderer, RendererDriver
from agora.runtime.runs import CONFIG, OPENINGS, load_arrays, names_run, read_config, run_at
from agora.runtime.serve.game import Frames, Person, ServedGame
from agora.runtime.serve.messages import COMMON_MESSAGES, LONGEST_INPUT
from agora.runtime.serve.other.keymap import KeyMap, Pressed, column_for

MOST_SEATS = 16
MOST_TAPS = 16
"""Presses that can wait for a frame. Beyond that, the oldest are forgotten."""
POINTER_STEPS = 1000


class OtherGame(NamedTuple):
    """What a run says about the game that it learned."""

    fps: float
    openings: np.ndarray
    """uint8 (N, V, H, W, 3)"""
    keys: KeyMap


def read_game(renderer: str, keys: Sequence[str] = ()) -> OtherGame | None:
    """None unless this is a run of another game. `keys` change the key map, each as KEY=ACTION."""
    config = read_config(renderer, "renderer") if names_run(renderer) else {}
    if not isinstance(game := config.get("game"), dict) or game.get("own") is not False:
        return None
    run = run_at(renderer)
    frames = load_arrays(run / OPENINGS)[0].get("frames")
    try:
        model = config["model"]
        codings = zip(model["choices"], model["centres"], model["spreads"], strict=True)
        columns = [
            column_for(name, count, game["action_names"].get(name, ()), coding)
            for (name, count), coding in zip(game["action_space"].items(), codings, strict=True)
        ]
        width, height = model["size"]
        if not 0 < (fps := game["rate"] / model["stride"]) < math.inf:
            raise ValueError(f"the rate is {fps}")
    except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise AgoraError(f"{run / CONFIG} does not describe a game ({error!r})") from None
    if frames is None or frames.shape[2:] != (height, width, 3) or not frames.size:
        raise AgoraError(f"{run / OPENINGS} holds no pictures of this model's {width}x{height}")
    return OtherGame(fps, frames, KeyMap(columns, keys))


class Keyboard(Person):
    """A person's keys and mouse. Every press gets a frame, however soon it was released."""

    def __init__(self) -> None:
        super().__init__()
        self._now, self.wants_restart = Pressed(), False
        self._taps = collections.deque[tuple[str, ...]](maxlen=MOST_TAPS)

    def receive(self, message: Json) -> None:
        match message:
            case {"type": "keys", "held": held}:
                keys = tuple(held.split())
                if not {*keys} <= {*self._now.keys}:
                    self._taps.append(keys)
                self._now = self._now._replace(keys=keys)
            case {"type": "motion", "x": x, "y": y}:
                across, down = self._now.motion
                self._now = self._now._replace(motion=(across + x, down + y))
            case {"type": "pointer", "x": x, "y": y}:
                self._now = self._now._replace(pointer=(x / POINTER_STEPS, y / POINTER_STEPS))
            case {"type": "restart"}:
                self.wants_restart = True

    def release(self) -> None:
        self._now = Pressed()
        self._taps.clear()

    def take(self) -> Pressed:
        now, self._now = self._now, self._now._replace(motion=(0, 0))
        return now._replace(keys=self._taps.popleft()) if self._taps else now


_Tick = tuple[np.ndarray, int]
"""Every agent's action, and the number of the opening that play began from."""


class RendererGame(ServedGame):
    page, lockstep = "other", True
    messages = COMMON_MESSAGES | {
        "keys": {"held": (str, range(LONGEST_INPUT))},
        "motion": dict.fromkeys("xy", (int, range(-(2**31), 2**31))),
        "pointer": dict.fromkeys("xy", (int, range(POINTER_STEPS + 1))),
        "restart": {},
    }

    def __init__(self, game: OtherGame, renderer: Factory, seed: int) -> None:
        self._game, self._driver = game, RendererDriver(make(renderer, Renderer))
        self.fps, self.frames_per_call = game.fps, self._driver.frames_per_call
        self._agents = self._driver.agents or 1
        self.seats = min(self._agents, MOST_SEATS)
        self._openings = game.openings[:, : self.seats]
        self.views = self._openings.shape[1]
        self._opening, self._restarting = seed % len(self._openings), False
        self._people: set[Keyboard] = set()
        self._luck = np.random.default_rng(seed)
        self._scores: np.ndarray | None = None
        """Each agent's rewards since the opening, if the renderer predicts any."""
        self._last: Frames | None = None
        """Once the renderer says that the game is over: the picture that stays."""
        self.info = {
            "renderer": renderer.description,
            "size": list(self._driver.size),
            "rate": game.fps,
            "seats": self.seats,
            "views": self.views,
            "openings": len(self._openings),
            "pointerSteps": POINTER_STEPS,
            **game.keys.report(),
        }
        # A first call may compile, so it is made before anyone joins.
        self._begin()
        self.draw([self.step(())] * self.frames_per_call, self.views)
        self.backdrop = self._begin()

    def join(self, hello: Json) -> Person:
        return Keyboard()

    def step(self, seats: Sequence[Keyboard | None]) -> _Tick:
        actions = np.tile(self._game.keys.rest, (self._agents, 1))
        people = set(filter(None, seats))
        # Whoever comes into an empty game starts afresh.
        self._restarting |= bool(people and self._people and not people & self._people)
        self._people = people or self._people
        for slot, person in enumerate(seats):
            if person and person.wants_restart:
                person.wants_restart, self._restarting = False, True
                self._opening = (self._opening + 1) % len(self._openings)
            # The opening is shown in place of these ticks, so presses wait for the next.
            if person and not self._restarting:
                actions[slot] = self._game.keys.action(person.take())
        return actions, self._opening

    def draw(self, ticks: Sequence[_Tick], views: int) -> list[Frames]:
        if self._restarting:
            return [self._begin()]
        if self._last:
            return [self._last] * len(ticks)
        # A view that nobody watches is drawn too, or it would fall behind the others.
        inputs = np.stack([[actions for actions, _ in ticks]] * self.views)
        if self._driver.stride > 1:
            inputs = inputs[:, :, None].repeat(self._driver.stride, axis=2)
        drawn = [Frames(pictures) for pictures in self._driver.draw(inputs).swapaxes(0, 1)]
        if self._driver.rewards is not None and self._driver.ends is not None:
            earned = self._driver.rewards[0].sum(axis=0, dtype=float)
            self._scores = earned if self._scores is None else self._scores + earned
            self._last = drawn[-1] if self._driver.ends[0].any() else None
        return drawn

    def reports(self, tick: _Tick, last: _Tick | None, person: Person, status: Json) -> list[Json]:
        (actions, opening), slot = tick, status["slot"]
        agent, scores = person.view if slot is None else slot, self._scores
        news = {"opening": opening, "action": self._game.keys.describe(actions[agent])}
        if scores is not None:
            news |= {"score": round(scores[agent], 2), "over": self._last is not None}
        return [status | news]

    def _begin(self) -> Frames:
        self._restarting, self._last = False, None
        self._scores = None if self._scores is None else np.zeros_like(self._scores)
        self._driver.reseed(int(self._luck.integers(1 << 31)))
        self._driver.reset(None, self._openings[self._opening])
        return Frames(self._openings[self._opening])
