"""The simulation model's inputs and targets, for a batch of worlds, with empty slots left out.

There is a row for each character and projectile, and a pair for each two that are near each other.
No absolute position appears. Distances are also measured from where each movement branch would
end; that is geometry from the ledger's table of steps, and says nothing of what blocks or hits.
"""

from typing import NamedTuple

import numpy as np

from agora.tokenize.walls import GRID, OFFSETS, write_grid
from agora.world.kernel import allocating_kernel, kernel
from agora.world.kinds import PHASES, TEAMS, Animation, Kind
from agora.world.motion import BRANCHES, DIRECTIONS, HEADINGS, MOVES, UNIT, Branch, branch_step
from agora.world.records import Record, Records, zeros
from agora.world.state import (
    CHARACTERS,
    HISTORY,
    HURT_TICKS,
    NOBODY,
    OUTCOME,
    SLOTS,
    State,
    entity_at,
)
from agora.world.terrain import clear_ticks

SIMULATION_VERSION = 1

BODY_RANGE = 112
"""Characters within this many units of each other form a pair."""
SHOT_RANGE = 32
"""So do a character and a projectile this near."""
LOOK_AHEAD = 8
LEAST_DAMAGE, DAMAGES = -32, 96
LAUNCHES = 1 + len(Kind) - Kind.ARROW.value
IGNORED = -100
"""A target that does not apply to its row."""

_STEP_FIELDS = {"dx": (-8, 8), "dy": (-8, 8), "move": (0, 8), "aim": (0, 15), "button": (0, 2)}
ROW_FIELDS = {
    "kind": (0, len(Kind) - 1),
    "animation": (0, len(Animation) - 1),
    "phase": (0, PHASES - 1),
    "facing": (0, DIRECTIONS - 1),
    "move": (0, MOVES - 1),
    "aim": (0, DIRECTIONS - 1),
    "button": (0, 2),
    "team": (0, TEAMS - 1),
    "health": (0, 1),
    "cooldown": (0, 2),
    "respawn": (0, 2),
    "hurt": (0, HURT_TICKS),
    "wound": (0, 63),
    "blow": (0, DIRECTIONS - 1),
    "clear_ticks": (0, LOOK_AHEAD),
    **{f"room_{branch.name.lower()}": (-16, 24) for branch in Branch},
    **{f"{name}_{age}": span for age in range(HISTORY) for name, span in _STEP_FIELDS.items()},
}
"""Each field, with the span in which single values are worth telling apart. Values are exact, and
may lie outside it. `room_*` repeats the wall grid's value where that branch ends."""
CURRENT_FIELDS = len(ROW_FIELDS) - HISTORY * len(_STEP_FIELDS)

_STEPPING = Branch.KNOCKED_BACK.value
PAIR_FIELDS = {
    "relation": (0, 3),  # enemy, ally, one launched the other, itself
    "distance_down": (0, 40),
    "distance_up": (0, BODY_RANGE),
    "ahead": (-BODY_RANGE, BODY_RANGE),  # where the row stands, as the other is facing
    "aside": (0, BODY_RANGE),
    "dx": (-20, 20),
    "dy": (-20, 20),
    # The distance after each step, negative if the step leads away from the other.
    **{f"after_{Branch(branch).name.lower()}": (-1, 48) for branch in range(1, _STEPPING + 1)},
}
TARGETS = ("branch", "facing", "animation", "launch", "turn", "flight", "damage", "source")

_ROW_WIDTH, _PAIR_WIDTH, _TARGET_WIDTH = len(ROW_FIELDS), len(PAIR_FIELDS), len(TARGETS)
_ROOM = list(ROW_FIELDS).index("room_stopped")
_GRID_INDEX = np.array([OFFSETS.index(n) if n in OFFSETS else 0 for n in range(-8, 9)])


class Inputs(NamedTuple):
    rows: np.ndarray
    """int16 (N, ROW_FIELDS)"""
    walls: np.ndarray
    """int8 (N, 11, 11), zero for projectiles."""
    places: np.ndarray
    """int64 (N, 3): the row's world, its slot, and its number among that world's rows."""
    pairs: np.ndarray
    """int16 (E, PAIR_FIELDS)"""
    links: np.ndarray
    """int64 (E, 2): the row that a pair describes, in rising order, and the other row."""


def inputs(states: Records, actions: Records) -> Inputs:
    """From STATE (B,) and ACTION (B, CHARACTERS)."""
    return Inputs(*_inputs(states, actions))


def targets(given: Inputs, outcomes: Records) -> np.ndarray:
    """int64 (N, TARGETS). `source` is the number of the pair that dealt the damage, or NOBODY."""
    return _targets(given.rows, given.places, given.links, outcomes)


def outcomes(given: Inputs, choices: np.ndarray, actions: Records) -> Records:
    """The inverse of `targets`: OUTCOME (B,)."""
    result = zeros(OUTCOME, len(actions))
    _outcomes(given.rows, given.places, given.links, choices, actions, result)
    return result


@allocating_kernel
def _inputs(states: Records, actions: Records) -> tuple[np.ndarray, ...]:
    row_count = pair_count = 0
    for state in states:
        for slot in range(SLOTS):
            if entity_at(state, slot).kind:
                row_count += 1
                for other in range(SLOTS):
                    pair_count += _are_paired(state, slot, other)
    rows = np.zeros((row_count, _ROW_WIDTH), np.int16)
    walls = np.zeros((row_count, GRID, GRID), np.int8)
    places = np.zeros((row_count, 3), np.int64)
    pairs = np.zeros((pair_count, _PAIR_WIDTH), np.int16)
    links = np.zeros((pair_count, 2), np.int64)
    row = pair = 0
    for world in range(len(states)):
        state, first = states[world], row
        for slot in range(SLOTS):
            if entity_at(state, slot).kind:
                places[row, 0], places[row, 1], places[row, 2] = world, slot, row - first
                _write_row(state, slot, actions[world], rows[row], walls[row])
                row += 1
        for own in range(first, row):
            for other in range(first, row):
                if _are_paired(state, places[own, 1], places[other, 1]):
                    links[pair, 0], links[pair, 1] = own, other
                    _write_pair(state, places[own, 1], places[other, 1], rows[own, 4], pairs[pair])
                    pair += 1
    return rows, walls, places, pairs, links


@kernel
def _are_paired(state: State, slot: int, other_slot: int) -> bool:
    own, other = entity_at(state, slot), entity_at(state, other_slot)
    if not other.kind or min(slot, other_slot) >= CHARACTERS:
        return False
    reach = BODY_RANGE if max(slot, other_slot) < CHARACTERS else SHOT_RANGE
    dx, dy = int(other.x) - int(own.x), int(other.y) - int(own.y)
    return dx * dx + dy * dy <= reach * reach


@kernel
def _write_row(
    state: State, slot: int, actions: Records, row: np.ndarray, grid: np.ndarray
) -> None:
    entity = entity_at(state, slot)
    row[0], row[1], row[2], row[3] = entity.kind, entity.animation, entity.phase, entity.facing
    row[7] = entity.team
    if slot >= CHARACTERS:
        row[14] = clear_ticks(state.map, entity, LOOK_AHEAD)
        row[CURRENT_FIELDS], row[CURRENT_FIELDS + 1] = entity.dx, entity.dy
        return
    action = actions[slot]
    row[4], row[5], row[6] = action.move, action.aim, action.button
    row[8], row[9], row[10] = entity.health, entity.cooldown, entity.respawn
    row[11], row[12], row[13] = entity.hurt, entity.wound, entity.blow
    write_grid(state.map, entity.x, entity.y, grid)
    for branch in range(BRANCHES):
        dx, dy = branch_step(entity, action.move, branch)
        row[_ROOM + branch] = grid[_GRID_INDEX[dy + 8], _GRID_INDEX[dx + 8]]
    for age in range(HISTORY):
        step, at = state.history[slot, age], CURRENT_FIELDS + 5 * age
        row[at], row[at + 1] = step.dx, step.dy
        row[at + 2], row[at + 3], row[at + 4] = step.move, step.aim, step.button


@kernel
def _write_pair(state: State, slot: int, other_slot: int, move: int, pair: np.ndarray) -> None:
    own, other = entity_at(state, slot), entity_at(state, other_slot)
    dx, dy = int(other.x) - int(own.x), int(other.y) - int(own.y)
    launched = (other_slot >= CHARACTERS and other.owner == slot) or (
        slot >= CHARACTERS and own.owner == other_slot
    )
    pair[0] = 3 if slot == other_slot else own.team == other.team
    pair[0] = 2 if launched and pair[0] else pair[0]
    pair[1] = _root(dx * dx + dy * dy)
    pair[2] = pair[1] + (pair[1] * pair[1] < dx * dx + dy * dy)
    along_x, along_y = HEADINGS[other.facing, 0], HEADINGS[other.facing, 1]
    pair[3] = (UNIT // 2 - dx * along_x - dy * along_y) // UNIT
    pair[4] = (UNIT // 2 + abs(dx * along_y - dy * along_x)) // UNIT
    pair[5], pair[6] = dx, dy
    for branch in range(1, _STEPPING + 1):
        x, y = branch_step(own, move, branch) if slot < CHARACTERS else (0, 0)
        distance = _root((dx - x) * (dx - x) + (dy - y) * (dy - y))
        pair[6 + branch] = distance if dx * x + dy * y > 0 else -1


@kernel
def _root(square: int) -> int:
    """Rounded down. A square root is exact in floating point on every machine."""
    return int(np.sqrt(np.float64(square)))


@allocating_kernel
def _targets(
    rows: np.ndarray, places: np.ndarray, links: np.ndarray, outcomes: Records
) -> np.ndarray:
    out = np.full((len(rows), _TARGET_WIDTH), IGNORED, np.int64)
    for row in range(len(rows)):
        outcome, slot, target = outcomes[places[row, 0]], places[row, 1], out[row]
        if slot >= CHARACTERS:
            target[5] = outcome.projectiles[slot - CHARACTERS]
            continue
        result = outcome.characters[slot]
        target[0], target[1], target[2] = result.branch, result.facing, result.animation
        target[3], target[7] = 0, NOBODY
        if result.launch:
            target[3] = result.launch - Kind.ARROW.value + 1
            target[4] = (result.launch_direction - rows[row, 3]) % DIRECTIONS
    for pair in range(len(links)):
        row, other = links[pair, 0], links[pair, 1]
        if places[row, 1] < CHARACTERS:
            result = outcomes[places[row, 0]].characters[places[row, 1]]
            if result.source == places[other, 1]:
                out[row, 6], out[row, 7] = result.damage - LEAST_DAMAGE, pair
    return out


@kernel
def _outcomes(
    rows: np.ndarray,
    places: np.ndarray,
    links: np.ndarray,
    choices: np.ndarray,
    actions: Records,
    outcomes: Records,
) -> None:
    for world in range(len(outcomes)):
        for slot in range(CHARACTERS):
            outcomes[world].actions[slot] = actions[world, slot]
            outcomes[world].characters[slot].source = NOBODY
    for row in range(len(rows)):
        outcome, slot, choice = outcomes[places[row, 0]], places[row, 1], choices[row]
        if slot >= CHARACTERS:
            outcome.projectiles[slot - CHARACTERS] = choice[5]
        else:
            _write_result(choice, rows[row, 3], places, links, outcome.characters[slot])


@kernel
def _write_result(
    choice: np.ndarray, facing: int, places: np.ndarray, links: np.ndarray, result: Record
) -> None:
    result.branch, result.facing, result.animation = choice[0], choice[1], choice[2]
    if choice[3] > 0:
        result.launch = choice[3] - 1 + Kind.ARROW.value
        result.launch_direction = (facing + choice[4]) % DIRECTIONS
    if choice[7] >= 0:
        result.damage, result.source = choice[6] + LEAST_DAMAGE, places[links[choice[7], 1], 1]
