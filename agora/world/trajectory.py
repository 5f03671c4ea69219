"""A stretch of play as arrays over time: what is stored, tokenized and compared."""

from dataclasses import dataclass

import numpy as np

from agora.world.journal import remember_step
from agora.world.kernel import kernel
from agora.world.records import Records, copy, zeros
from agora.world.rewards import rewards
from agora.world.state import (
    CHARACTERS,
    ENTITY,
    EVENT,
    GAME,
    HISTORY,
    OUTCOME,
    PROJECTILES,
    RECENT_EVENTS,
    SLOTS,
    STATE,
    Outcome,
    State,
)


@dataclass(frozen=True)
class Trajectory:
    """T ticks: `outcomes[t]`, which holds the actions, leads from state t to state t + 1.

    A state's history and recent events are not repeated for every tick. They follow from `start`
    and the rows before, with no rule of the game involved.
    """

    start: State
    games: Records
    """(T + 1,) GAME"""
    entities: Records
    """(T + 1, SLOTS) ENTITY: the characters, then the projectiles."""
    outcomes: Records
    """(T,) OUTCOME"""
    events: Records
    """EVENT, oldest first."""

    @property
    def ticks(self) -> int:
        return len(self.outcomes)

    @property
    def actions(self) -> Records:
        """(T, CHARACTERS) ACTION"""
        return self.outcomes.actions

    def rewards(self) -> np.ndarray:
        return rewards(self.events, int(self.start.game.clock), self.ticks)

    def state(self, tick: int) -> State:
        return self.states(np.array([tick]))[0]

    def states(self, ticks: np.ndarray) -> Records:
        """The whole states at some ticks, in any order. Each takes 17 kB."""
        ticks = np.asarray(ticks, np.int64)
        if len(ticks) and not 0 <= ticks.min() <= ticks.max() <= self.ticks:
            raise IndexError(f"ticks run from 0 to {self.ticks}")
        counts = self.games["event_count"].astype(np.int64) - self.start.game.event_count
        if counts.min() < 0 or counts.max() > len(self.events):
            raise ValueError("the trajectory's events do not match its states")
        states = np.empty(len(ticks), STATE).view(np.recarray)
        _rebuild(self.start, self.games, self.entities, self.outcomes, self.events, ticks, states)
        return states


class TrajectoryBuilder:
    """Collects up to `capacity` ticks that follow a state."""

    def __init__(self, start: State, capacity: int) -> None:
        self.ticks = 0
        self._start = copy(start)
        self._games = zeros(GAME, capacity + 1)
        self._entities = zeros(ENTITY, capacity + 1, SLOTS)
        self._outcomes = zeros(OUTCOME, capacity)
        self._events = zeros(EVENT, 4 * capacity + 2 * RECENT_EVENTS)
        self._event_count = 0
        _keep_state(self._start, 0, self._games, self._entities)

    def add(self, outcome: Outcome, state: State) -> None:
        """Add a tick's outcome and the state that it led to."""
        if self.ticks == len(self._outcomes):
            raise IndexError(f"this trajectory has room for {self.ticks} ticks")
        if self._event_count + RECENT_EVENTS > len(self._events):
            self._events = np.concatenate([self._events, self._events]).view(np.recarray)
        self._event_count = _keep_tick(
            outcome,
            state,
            self.ticks,
            self._games,
            self._entities,
            self._outcomes,
            self._events,
            self._event_count,
        )
        self.ticks += 1

    def finish(self) -> Trajectory:
        return Trajectory(
            self._start,
            self._games[: self.ticks + 1],
            self._entities[: self.ticks + 1],
            self._outcomes[: self.ticks],
            self._events[: self._event_count],
        )


@kernel
def _keep_state(state: State, tick: int, games: Records, entities: Records) -> None:
    games[tick] = state.game
    for slot in range(CHARACTERS):
        entities[tick, slot] = state.characters[slot]
    for index in range(PROJECTILES):
        entities[tick, CHARACTERS + index] = state.projectiles[index]


@kernel
def _keep_tick(
    outcome: Outcome,
    state: State,
    tick: int,
    games: Records,
    entities: Records,
    outcomes: Records,
    events: Records,
    event_count: int,
) -> int:
    outcomes[tick] = outcome
    _keep_state(state, tick + 1, games, entities)
    last = state.game.event_count
    for number in range(max(games[tick].event_count, last - RECENT_EVENTS), last):
        events[event_count] = state.events[number % RECENT_EVENTS]
        event_count += 1
    return event_count


@kernel
def _rebuild(
    start: State,
    games: Records,
    entities: Records,
    outcomes: Records,
    events: Records,
    ticks: np.ndarray,
    states: Records,
) -> None:
    first_event = start.game.event_count
    for row in range(len(ticks)):
        states[row] = start
        state, tick = states[row], ticks[row]
        state.game = games[tick]
        for slot in range(CHARACTERS):
            for earlier in range(max(tick - HISTORY, 0), tick):
                state.characters[slot] = entities[earlier + 1, slot]
                remember_step(state, slot, outcomes[earlier].actions[slot])
            state.characters[slot] = entities[tick, slot]
        for index in range(PROJECTILES):
            state.projectiles[index] = entities[tick, CHARACTERS + index]
        last = state.game.event_count
        for number in range(max(first_event, last - RECENT_EVENTS), last):
            state.events[number % RECENT_EVENTS] = events[number - first_event]
