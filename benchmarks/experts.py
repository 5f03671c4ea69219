"""Scripted experts. Each reads the simulator's state, which no learner sees."""

import cmath
import itertools

import numpy as np

from agora.tasks import arm, drone


def driver(env, _):
    """CarRacing: pure pursuit of the centre line, slowing for the bends ahead."""
    hull, track = env.car.hull, np.array(env.track)[:, 2:] @ (1, 1j)
    ahead = (track - complex(*hull.position)) * cmath.rect(1, -hull.angle - np.pi / 2)
    ahead, speed = np.roll(ahead, -np.abs(ahead).argmin()), hull.linearVelocity.length
    angle = cmath.phase(ahead[3 + round(speed / 30)])
    bend = np.abs(np.angle(np.diff(ahead[2:12]))).max()
    spare = 75 - 32 * min(bend, 1) - speed
    gas = np.clip(0.06 * spare, 0, 0.6) * max(1 - 2.5 * abs(angle), 0.1)
    return np.array([np.clip(-0.8 * angle, -1, 1), gas, np.clip(-0.04 * spare, 0, 0.6)], np.float32)


def pusher(env, _):
    """The arm: round the puck until behind it, and then through it."""
    way = (env.goal - env.puck) / abs(env.goal - env.puck)
    offset, touch = (env.finger - env.puck) / -way, arm.FINGER + arm.PUCK
    angle, outwards = cmath.phase(offset), offset / abs(offset)
    radius = touch + np.interp(abs(angle), (0.15, 0.7), (-0.04, 0.04))
    move = (radius - abs(offset) - 1j * np.clip(0.16 * angle, -0.06, 0.06)) * outwards * -way
    move *= min(1, 0.06 / abs(move))
    jacobian = 1j * np.array([env.finger, env.finger - env.elbow])
    jacobian = np.stack([jacobian.real, jacobian.imag])
    damped = jacobian.T @ jacobian + 1e-3 * np.eye(2)
    turns = np.linalg.solve(damped, jacobian.T @ (move.real, move.imag)) / arm.JOINT_STEP
    return (turns / max(np.abs(turns).max(), 1)).astype(np.float32)


def pilot(env, _):
    """The drone: PD control to the next opening, at a steady speed."""
    gate = min(max(int((env.place.real - 0.3) / drone.SPACING), 0), drone.GATES - 1)
    climb = 3.5 * (env.heights[gate] - env.place.imag) - 2.6 * env.velocity.imag
    forward = 1.5 * (2.8 - env.velocity.real) + drone.DRAG * env.velocity.real
    lift = complex(forward, drone.GRAVITY + np.clip(climb, -5, 5))
    commands = (abs(lift) - drone.GRAVITY) / drone.THRUST, cmath.phase(1j / lift) / drone.MOST_TILT
    return np.clip(commands, -1, 1).astype(np.float32)


PLANS = np.array(list(itertools.product((0, -1, 1), repeat=4)))
GLIDE = (0, 0.45, 0.86, 1)
"""The share of a press's 22 pixels that Pong's paddle has gone, after each step."""


def returner(env, earlier):
    """Pong: plans four presses, to meet the ball off centre, for a steep return."""
    ram = env.ale.getRAM()
    (x, y, paddle), (across, rising) = ram[[49, 54, 60]].astype(int), ram[[58, 56]].view(np.int8)
    steps, target, edge = 9, 125, 0
    if y and across < 0 and x <= 190:
        steps, edge = (190 - x) / -across / 4, 7
        target = 44 + abs((y + 4 * steps * rising - 44 + 163) % 326 - 163)
    last = [{2: -1, 3: 1}.get(int(key), 0) for key in [0, 0, *earlier[-2:]][-2:]]
    ages = np.array([2, 1, 0, -1, -2, -3])
    moves = 22 * (np.interp(ages + steps, range(4), GLIDE) - np.interp(ages, range(4), GLIDE))
    misses = np.abs(paddle + 6 + moves[:2] @ last + PLANS @ moves[2:] - target)
    costs = np.maximum(np.abs(misses - edge), 6 * (steps > 4))
    return {0: 0, -1: 2, 1: 3}[PLANS[(costs + np.abs(PLANS) @ (0.5, 0.6, 0.7, 0.8)).argmin(), 0]]


def chaser(env, _):
    """The tutorial's game: along the axis on which the coin is farther."""
    down, right = env.coin - env.player
    return (4 if down > 0 else 3) if abs(down) > abs(right) else (2 if right > 0 else 1)
