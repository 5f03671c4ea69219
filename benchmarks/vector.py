"""`vector_env(256)` beside `parallel_env`, with vector observations and random actions.

python benchmarks/vector.py
"""

import functools
import os

import numpy as np
import torch
from measuring import arguments, median_rates, on_cores, row

import agora

GAMES = 256


def single(env, actions):
    for each in actions.reshape(-1, 4, 3):
        if not env.agents:
            env.reset()
        env.step(dict(zip(env.possible_agents, each, strict=True)))
    return actions.size // 12


def batched(envs, actions):
    for each in actions:
        envs.step(each)
    return actions.size // 12


def main():
    options = arguments(__doc__)
    torch.set_num_threads(1)
    random = np.random.default_rng(0)
    for sim, steps in ((None, 400), ("dungeon-sim", 20)):
        actions = random.integers((9, 16, 3), size=(4 if options.smoke else steps, GAMES, 4, 3))
        env = agora.parallel_env(sim, observation="vector")
        env.reset(seed=0)
        jobs = {"parallel_env": functools.partial(single, env, actions[:, :16])}
        for cores in range(1, 2 if sim else min(len(os.sched_getaffinity(0)), 2) + 1):
            with on_cores(cores):
                envs = agora.vector_env(GAMES, sim, observation="vector")
                envs.reset(seed=0)
                jobs["vector_env"] = functools.partial(batched, envs, actions)
                rates = median_rates(jobs, 3)
            for label, speed in rates.items():
                ratio = speed / rates["parallel_env"]
                row(
                    f"{sim or 'engine'}, {cores} core(s): {label}",
                    f"{speed:,.0f} steps/s, {ratio:.1f}x",
                )


if __name__ == "__main__":
    main()
