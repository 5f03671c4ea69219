"""`capture --env ALE/Pong-v5` on one core, beside the bare environment. Needs `ale-py`.

    python benchmarks/atari.py

The bare loop makes one environment for all its episodes, and takes actions that were drawn ahead.
"""

import tempfile
from pathlib import Path

import ale_py
import gymnasium
import numpy as np
from capture import fresh
from measuring import arguments, median_rates, on_cores, row

from agora.capture.config import EnvironmentConfig
from agora.capture.run import capture

GAME = "ALE/Pong-v5"


def bare(episodes):
    gymnasium.register_envs(ale_py)
    with gymnasium.make(GAME, disable_env_checker=True) as env:
        steps = 0
        for seed in range(episodes):
            env.reset(seed=seed)
            for action in np.random.default_rng(seed).integers(6, size=1000).tolist():
                steps += 1
                if env.step(action)[2]:
                    break
    return steps


def main():
    options = arguments(__doc__)
    episodes, rounds = (2, 1) if options.smoke else (12, 3)
    config = EnvironmentConfig(env=GAME, episodes=episodes, ticks=1000)
    with tempfile.TemporaryDirectory(dir=options.folder) as name, on_cores(1):
        jobs = {
            "capture --env": lambda: capture(fresh(Path(name) / "c"), config, 1).statistics[
                "ticks"
            ],
            "The bare environment": lambda: bare(episodes),
        }
        rates = median_rates(jobs, rounds)
    for label, speed in rates.items():
        row(label, f"{speed:,.0f} steps/s, {speed / rates['The bare environment']:.0%}")


if __name__ == "__main__":
    main()
