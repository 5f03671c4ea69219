"""The simulation model's inputs and targets, for a batch of worlds, with empty slots left out.

There is a row for each character and projectile, and a pair for each two that are near each other.
No absolute position appears. Distances are also measured from where each movement branch would
end; that is geometry from the ledger's table of steps, and says nothing of what blocks or hits.
"""

from typing import NamedTuple

import numpy as np

from agora.base.kernel import allocating_kernel, kernel
from agora.tokenize.walls import GRID, OFFSETS, write_grid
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
from agora.world.terrain import STOPS_BODIES, STOPS_SHOTS, clear_ticks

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
PLAIN_PAIR_FIELDS = {
    "relation": PAIR_FIELDS["relation"],
    **dict.fromkeys(("dx", "dy"), (-BODY_RANGE, BODY_RANGE)),
}
TARGETS = ("branch", "facing", "animation", "launch", "turn", "flight", "damage", "source")

_ROW_WIDTH, _PAIR_WIDTH, _TARGET_WIDTH = len(ROW_FIELDS), len(PAIR_FIELDS), len(TARGETS)
_row, _pair, _target = list(ROW_FIELDS).index, list(PAIR_FIELDS).index, TARGETS.index
_KIND, _ANIMATION, _PHASE, _FACING = map(_row, ("kind", "animation", "phase", "facing"))
_MOVE, _AIM, _BUTTON, _TEAM = map(_row, ("move", "aim", "button", "team"))
_HEALTH, _COOLDOWN, _RESPAWN = map(_row, ("health", "cooldown", "respawn"))
_HURT, _WOUND, _BLOW = map(_row, ("hurt", "wound", "blow"))
_CLEAR, _ROOM = map(_row, ("clear_ticks", "room_stopped"))
_RELATION, _DOWN, _UP = map(_pair, ("relation", "distance_down", "distance_up"))
_AHEAD, _ASIDE, _DX, _DY, _AFTER = map(_pair, ("ahead", "aside", "dx", "dy", "after_whole"))
_BRANCH, _NEXT_FACING, _NEXT_ANIMATION = map(_target, ("branch", "facing", "animation"))
_LAUNCH, _TURN, _FLIGHT = map(_target, ("launch", "turn", "flight"))
_DAMAGE, _SOURCE = map(_target, ("damage", "source"))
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


def plain_inputs(states: Records, actions: Records) -> Inputs:
    """With none of the collision test done: pairs have only PLAIN_PAIR_FIELDS, and `room_*` and
    `clear_ticks` are 0. A projectile gets a wall grid too, of the cells that stop it."""
    given = inputs(states, actions)
    given.rows[:, _CLEAR : _ROOM + BRANCHES] = 0
    _write_shot_grids(states, given.places, given.walls)
    return given._replace(pairs=given.pairs[:, [_RELATION, _DX, _DY]])


@kernel
def _write_shot_grids(states: Records, places: np.ndarray, walls: np.ndarray) -> None:
    for row in range(len(places)):
        if places[row, 1] >= CHARACTERS:
            state = states[places[row, 0]]
            shot = entity_at(state, places[row, 1])
            write_grid(state.map, shot.x, shot.y, STOPS_SHOTS, walls[row])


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
                    move = rows[own, _MOVE]
                    _write_pair(state, places[own, 1], places[other, 1], move, pairs[pair])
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
    row[_KIND], row[_TEAM], row[_FACING] = entity.kind, entity.team, entity.facing
    row[_ANIMATION], row[_PHASE] = entity.animation, entity.phase
    if slot >= CHARACTERS:
        row[_CLEAR] = clear_ticks(state.map, entity, LOOK_AHEAD)
        row[CURRENT_FIELDS], row[CURRENT_FIELDS + 1] = entity.dx, entity.dy
        return
    action = actions[slot]
    row[_MOVE], row[_AIM], row[_BUTTON] = action.move, action.aim, action.button
    row[_HEALTH], row[_COOLDOWN], row[_RESPAWN] = entity.health, entity.cooldown, entity.respawn
    row[_HURT], row[_WOUND], row[_BLOW] = entity.hurt, entity.wound, entity.blow
    write_grid(state.map, entity.x, entity.y, STOPS_BODIES, grid)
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
    pair[_RELATION] = 3 if slot == other_slot else own.team == other.team
    pair[_RELATION] = 2 if launched and pair[_RELATION] else pair[_RELATION]
    pair[_DOWN] = _root(dx * dx + dy * dy)
    pair[_UP] = pair[_DOWN] + (pair[_DOWN] * pair[_DOWN] < dx * dx + dy * dy)
    along_x, along_y = HEADINGS[other.facing, 0], HEADINGS[other.facing, 1]
    pair[_AHEAD] = (UNIT // 2 - dx * along_x - dy * along_y) // UNIT
    pair[_ASIDE] = (UNIT // 2 + abs(dx * along_y - dy * along_x)) // UNIT
    pair[_DX], pair[_DY] = dx, dy
    for branch in range(1, _STEPPING + 1):
        x, y = branch_step(own, move, branch) if slot < CHARACTERS else (0, 0)
        distance = _root((dx - x) * (dx - x) + (dy - y) * (dy - y))
        pair[_AFTER + branch - 1] = distance if dx * x + dy * y > 0 else -1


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
            target[_FLIGHT] = outcome.projectiles[slot - CHARACTERS]
            continue
        result = outcome.characters[slot]
        target[_BRANCH], target[_NEXT_FACING] = result.branch, result.facing
        target[_NEXT_ANIMATION] = result.animation
        target[_LAUNCH], target[_SOURCE] = 0, NOBODY
        if result.launch:
            target[_LAUNCH] = result.launch - Kind.ARROW.value + 1
            target[_TURN] = (result.launch_direction - rows[row, _FACING]) % DIRECTIONS
    for pair in range(len(links)):
        row, other = links[pair, 0], links[pair, 1]
        if places[row, 1] < CHARACTERS:
            result = outcomes[places[row, 0]].characters[places[row, 1]]
            if result.source == places[other, 1]:
                out[row, _DAMAGE], out[row, _SOURCE] = result.damage - LEAST_DAMAGE, pair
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
            outcome.projectiles[slot - CHARACTERS] = choice[_FLIGHT]
        else:
            _write_result(choice, rows[row, _FACING], places, links, outcome.characters[slot])


@kernel
def _write_result(
    choice: np.ndarray, facing: int, places: np.ndarray, links: np.ndarray, result: Record
) -> None:
    result.branch, result.facing = choice[_BRANCH], choice[_NEXT_FACING]
    result.animation = choice[_NEXT_ANIMATION]
    if choice[_LAUNCH] > 0:
        result.launch = choice[_LAUNCH] - 1 + Kind.ARROW.value
        result.launch_direction = (facing + choice[_TURN]) % DIRECTIONS
    if choice[_SOURCE] >= 0:
        result.damage = choice[_DAMAGE] + LEAST_DAMAGE
        result.source = places[links[choice[_SOURCE], 1], 1]
