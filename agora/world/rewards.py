"""Rewards, which follow from events alone."""

import numpy as np

from agora.base.kernel import kernel
from agora.world.records import Records, record_type, table
from agora.world.state import CHARACTERS, NOBODY, RECENT_EVENTS, Event

# In hundredths, so that the sums are exact: per event and per point of its amount, for the
# character it happened to and for the one who caused it.
_POINTS = table(
    record_type(slot="i4", slot_amount="i4", source="i4", source_amount="i4"),
    len(Event),
    {
        Event.MELEE_HIT: (0, -1, 0, 1),
        Event.PROJECTILE_HIT: (0, -1, 0, 1),
        Event.DEATH: (-100, 0, 100, 0),
        Event.BOSS_DEATH: (0, 0, 400, 0),
        Event.PORTAL: (500, 0, 0, 0),
    },
).view(np.ndarray)


def rewards(events: Records, clock: int, ticks: int) -> np.ndarray:
    """float32 (ticks, CHARACTERS), from the events of the ticks that begin at `clock`."""
    events = events.view(np.ndarray)
    points, ticks_E = _POINTS[events["event"]], events["clock"] - clock
    total_TP = np.zeros((ticks, CHARACTERS), np.int32)
    for role in ("slot", "source"):
        known = events[role] != NOBODY
        earned = points[role] + points[f"{role}_amount"] * events["amount"]
        np.add.at(total_TP, (ticks_E[known], events[role][known]), earned[known])
    return (total_TP / 100).astype(np.float32)


@kernel
def points_since(states: Records, counts: np.ndarray, points: np.ndarray) -> None:
    """Each slot's reward in hundredths, from the events after the first `counts` of each state."""
    for game in range(len(states)):
        state, earned = states[game], points[game]
        for slot in range(CHARACTERS):
            earned[slot] = 0
        for number in range(counts[game], state.game.event_count):
            event = state.events[number % RECENT_EVENTS]
            worth = _POINTS[event.event]
            if event.slot != NOBODY:
                earned[event.slot] += worth.slot + worth.slot_amount * event.amount
            if event.source != NOBODY:
                earned[event.source] += worth.source + worth.source_amount * event.amount
