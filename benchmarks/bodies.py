"""The bodies of `decoders.py`, and their recordings. Needs `ale-py` and `gymnasium[box2d]`.

python benchmarks/bodies.py     # the experts' scores
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import ale_py
import experts
import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit
from measuring import row
from small_games import Chase

import agora
from agora.media.resize import resize_if_needed
from agora.tasks.arm import Arm
from agora.tasks.drone import Drone

SIZE, BURST, SKIP = (64, 64), 8, 4
gymnasium.register_envs(ale_py)


class Car(gymnasium.Wrapper):
    """`CarRacing-v3` with a frame skip of 4, as Pong has. Skipped frames are not drawn."""

    def __init__(self):
        super().__init__(gymnasium.make("CarRacing-v3", disable_env_checker=True))

    def step(self, action):
        game, total = self.unwrapped, 0
        game._render = lambda mode: None
        for _ in range(SKIP):
            _, reward, over, late, info = self.env.step(np.asarray(action))
            total += reward
            if over or late:
                break
        del game._render
        return game._render("state_pixels"), total, over, late, info


class Body(NamedTuple):
    make: Callable
    expert: Callable
    video: int
    """Steps of the expert that are recorded."""
    trials: int
    """Episodes that score one policy."""
    shaking: tuple[float, ...] = ()
    """While the expert is recorded, noise of this deviation is added to its commands, as in DART
    (arXiv 1703.09327). Without it, a learner only repeats the motion that it sees. The brake has
    none: clipped at 0 it would be a steady drag, and a learner without that would go too fast."""


BODIES = {
    "car": Body(Car, experts.driver, 16_000, 2, (0.1, 0.25, 0)),
    "arm": Body(Arm, experts.pusher, 120_000, 12, (0.7, 0.7)),
    "drone": Body(Drone, experts.pilot, 60_000, 8, (0.35, 0.15)),
    "pong": Body(
        lambda: TimeLimit(gymnasium.make("ALE/Pong-v5"), 1000), experts.returner, 40_000, 2
    ),
}
UNSEEN = {"chase": Body(lambda: TimeLimit(Chase(), 50), experts.chaser, 2000, 8)}
REPAINTED = {"arm": partial(Arm, "night"), "drone": partial(Drone, "night")}


def small(frames):
    return resize_if_needed(np.asarray(frames), SIZE)


def played(env, seed, choose, shaking=()):
    """Each step's frame, action and reward, and then the last frame with neither."""
    frame, earlier, over = env.reset(seed=seed)[0], [], False
    space, random = env.action_space, np.random.default_rng(seed)
    space.seed(seed)
    while not over:
        earlier.append(action := choose(env.unwrapped, earlier))
        shaken = random.normal(action, shaking).clip(space.low, space.high) if shaking else action
        after, reward, *ends, _ = env.step(shaken)
        yield frame, action, reward
        frame, over = after, any(ends)
    yield frame, None, 0


def at_random(env, _):
    return env.action_space.sample()


def record(body, folder, bursts=False):
    """The expert's episodes, or only short bursts of random actions that interrupt them."""
    env, left = body.make(), body.video // 4 if bursts else body.video
    random = np.random.default_rng(0)

    def interrupted(game, earlier):
        if (len(earlier) - lead) % (3 * BURST) < BURST <= len(earlier) - lead + BURST:
            held = (len(earlier) - lead) % (3 * BURST) and random.random() < 0.5
            return earlier[-1] if held else env.action_space.sample()
        return body.expert(game, earlier)

    count = getattr(env.action_space, "n", None)
    with agora.Recorder(folder, fps=10, action_space=count and int(count)) as recorder:
        for seed in itertools.count(bursts * 10**6):
            lead = int(random.integers(2 * BURST))
            way = (interrupted,) if bursts else (body.expert, body.shaking)
            steps = list(played(env, seed, *way))
            starts = range(lead, len(steps) - 1, 3 * BURST)
            for part in [steps[at : at + BURST + 1] for at in starts] if bursts else [steps]:
                frames = small([frame for frame, _, _ in part])
                with recorder.episode(frames[0], group=seed) as episode:
                    for (_, action, reward), frame in zip(part, frames[1:], strict=False):
                        episode.step(action, frame, reward=reward)
                left -= len(part) - 1
            if left <= 0:
                return


def main():
    whole = BODIES["pong"]._replace(make=partial(gymnasium.make, "ALE/Pong-v5"))
    for name, body in (BODIES | {"pong": whole}).items():
        env, count = body.make(), 5 if name == "pong" else 5 * body.trials
        returns = [sum(x[2] for x in played(env, n, body.expert)) for n in range(count)]
        least = {"car": 800, "arm": 1, "drone": 5, "pong": 0}[name]
        wins = np.mean(np.greater(returns, least))
        row(f"{name}, {count} episodes", f"{np.mean(returns):.1f}; {wins:.0%} above {least}")


if __name__ == "__main__":
    main()
