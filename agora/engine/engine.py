"""The reference engine as a `World`."""

from agora.engine.rules import decide
from agora.errors import AgoraError
from agora.world.actions import as_actions
from agora.world.kernel import kernel
from agora.world.ledger import apply
from agora.world.records import Records, copy, stack, zeros
from agora.world.state import OUTCOME, Actions, Outcome, State


class Engine:
    """The rules, followed by the ledger."""

    def __init__(self) -> None:
        self._states: Records | None = None

    def restore(self, state: State) -> None:
        self._states = stack([state])

    def step(self, actions: Actions) -> Outcome:
        outcomes = zeros(OUTCOME, 1)
        step_all(self._started(), as_actions(actions)[None], outcomes)
        return outcomes[0]

    def save(self) -> State:
        return copy(self._started()[0])

    def _started(self) -> Records:
        if self._states is None:
            raise AgoraError("this world has no state yet: call restore(state) first")
        return self._states


@kernel
def step(state: State, actions: Actions, outcome: Outcome) -> None:
    decide(state, actions, outcome)
    apply(state, outcome)


@kernel
def step_all(states: Records, actions: Records, outcomes: Records) -> None:
    """Advance a batch of worlds by one tick."""
    for world in range(len(states)):
        step(states[world], actions[world], outcomes[world])
