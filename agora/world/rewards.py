"""Rewards, which follow from events alone."""

import numpy as np

from agora.world.records import Records, record_type, table
from agora.world.state import CHARACTERS, NOBODY, Event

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
