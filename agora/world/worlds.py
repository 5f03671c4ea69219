"""What the engine and the learned world share: everything but `decide`."""

from abc import ABC, abstractmethod

from agora.errors import AgoraError
from agora.world.actions import as_actions
from agora.world.kernel import kernel
from agora.world.kinds import Animation, Kind
from agora.world.ledger import apply
from agora.world.motion import BRANCHES, DIRECTIONS
from agora.world.records import Records, copy, stack, zeros
from agora.world.state import CHARACTERS, NOBODY, OUTCOME, SLOTS, STATE, Actions, Outcome, State

_ANIMATIONS, _KINDS = len(Animation), len(Kind)


class LedgerWorld(ABC):
    """A `World` made of the ledger and a way to decide outcomes. It can also step a batch."""

    def __init__(self) -> None:
        self._states: Records | None = None

    @abstractmethod
    def decide_all(self, states: Records, actions: Records) -> Records:
        """OUTCOME (B,) for STATE (B,) and ACTION (B, CHARACTERS)."""

    @staticmethod
    def blank_outcomes(actions: Records) -> Records:
        """Outcomes for `decide_all` to fill in: everyone stands idle, and projectiles fly."""
        outcomes = zeros(OUTCOME, len(actions))
        outcomes["actions"], outcomes["characters"]["source"] = actions, NOBODY
        return outcomes

    def step_all(self, states: Records, actions: Records) -> Records:
        """Advance a batch of states by one tick, in place, and return the outcomes."""
        outcomes = self.decide_all(states, actions)
        if getattr(outcomes, "dtype", None) != OUTCOME or outcomes.shape != states.shape:
            raise AgoraError("decide_all returns an outcome for each state: see blank_outcomes")
        if not _are_meaningful(outcomes):
            raise AgoraError("an outcome holds a number that names no branch, slot or the like")
        _apply_all(states, outcomes)
        return outcomes

    def restore(self, state: State) -> None:
        if getattr(state, "dtype", None) != STATE:
            raise AgoraError(f"a world continues from a state, not from a {type(state).__name__}")
        self._states = stack([state])

    def step(self, actions: Actions) -> Outcome:
        return self.step_all(self._started(), as_actions(actions)[None])[0]

    def save(self) -> State:
        return copy(self._started()[0])

    def _started(self) -> Records:
        if self._states is None:
            raise AgoraError("this world has no state yet: call restore(state) first")
        return self._states


@kernel
def _apply_all(states: Records, outcomes: Records) -> None:
    for world in range(len(states)):
        apply(states[world], outcomes[world])


@kernel
def _are_meaningful(outcomes: Records) -> bool:
    for world in range(len(outcomes)):
        for slot in range(CHARACTERS):
            result = outcomes[world].characters[slot]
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
