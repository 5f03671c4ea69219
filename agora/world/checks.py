"""Records that come from users' code, checked before a kernel indexes anything with them."""

from typing import Any

import numpy as np

from agora.errors import AgoraError
from agora.world.actions import as_numbers, check_numbers
from agora.world.kernel import kernel
from agora.world.kinds import Animation, Kind
from agora.world.motion import BRANCHES, DIRECTIONS
from agora.world.records import Records
from agora.world.state import (
    ACTION,
    CHARACTERS,
    NOBODY,
    OUTCOME,
    SLOTS,
    STATE,
    Event,
    entity_at,
)

_ANIMATIONS, _KINDS, _EVENTS = len(Animation), len(Kind), len(Event)


def check_states(states: Any) -> None:
    """One state, or a batch."""
    if getattr(states, "dtype", None) != STATE:
        raise AgoraError(f"a state is a record such as save() gives, not a {type(states).__name__}")
    if not _states_mean_something(np.atleast_1d(states)):
        raise AgoraError("a state holds a number that names no kind, direction, slot or the like")


def check_actions(actions: Any, count: int) -> None:
    if getattr(actions, "dtype", None) != ACTION or actions.shape != (count, CHARACTERS):
        raise AgoraError(f"{count} worlds take action records of shape ({count}, {CHARACTERS})")
    check_numbers(as_numbers(actions))


def check_outcomes(outcomes: Any, count: int) -> None:
    if getattr(outcomes, "dtype", None) != OUTCOME or outcomes.shape != (count,):
        raise AgoraError("decide_all returns an outcome for each state: see blank_outcomes")
    check_numbers(as_numbers(outcomes["actions"]))
    if not _outcomes_mean_something(outcomes):
        raise AgoraError("an outcome holds a number that names no branch, slot or the like")


@kernel
def _states_mean_something(states: Records) -> bool:
    for state in states:
        for slot in range(SLOTS):
            entity = entity_at(state, slot)
            if not (
                0 <= entity.kind < _KINDS
                and 0 <= entity.animation < _ANIMATIONS
                and 0 <= entity.facing < DIRECTIONS
                and 0 <= entity.blow < DIRECTIONS
                and NOBODY <= entity.owner < CHARACTERS
            ):
                return False
        for event in state.events:
            if not 0 <= event.event < _EVENTS:
                return False
    return True


@kernel
def _outcomes_mean_something(outcomes: Records) -> bool:
    for outcome in outcomes:
        for result in outcome.characters:
            if not (
                0 <= result.branch < BRANCHES
                and 0 <= result.facing < DIRECTIONS
                and 0 <= result.animation < _ANIMATIONS
                and NOBODY <= result.source < SLOTS
                and (result.launch == Kind.NONE or Kind.ARROW <= result.launch < _KINDS)
                and 0 <= result.launch_direction < DIRECTIONS
            ):
                return False
    return True
