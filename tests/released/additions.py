"""The kinds of data and run that came after format 1: `python -m tests.released.additions`.

It writes them once, and never replaces them.
"""

import contextlib
import json
import shutil
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import agora
from tests import panorama
from tests.commands import result_of
from tests.released import reading

ARCHIVE = Path(__file__).with_name("additions.tar.xz")
FIRST = Path(__file__).with_name("format-1")
DATA = {
    "snapshots": "build-dataset first --size 16x12",
    "on-read": "build-dataset first --draw-on-read",
    "on-read-small": "build-dataset first --draw-on-read --size 40x30 --stride 2",
    "states": "capture --episodes 6 --ticks 8 --views 1 --no-frames --workers 1",
    "states-on-read": "build-dataset states --draw-on-read --val 0.4 --test 0",
    "lossy": "build-dataset dataset --quality low",
    "video-capture": "import images",
    "video": "build-dataset video-capture --val 0.4 --test 0",
}


def _set(settings):
    return " ".join(f"--set {one}" for one in settings.split())


FLOW = "--preset flow-tiny " + _set("width=16 heads=2 depth=3 channels=4 patches=16")
RUNS = {
    "plain": "train sim states-on-read --preset plain " + _set("width=8 hidden=8 pair_width=8"),
    "dynamics": "train sim other " + _set("width=8 messages=8 depth=1"),
    "cells": "train renderer other " + _set("width=16 codes=32"),
    "causal": f"train renderer dataset {FLOW} --set exemplars=8",
    "mixture": f"train renderer dataset video {FLOW} --set inverse_dynamics=0.1",
    "decoder": "train decoder dataset --backbone mixture --labels 50",
    "policy": "train policy --env CartPole-v1 " + _set("games=2 horizon=1 actor=[8] critic=[8]"),
}
STEPS = 4


def command(name, *more):
    """In the folder that holds them all."""
    words = (DATA | RUNS)[name].split()
    return result_of(*words, *([name] if words[0] == "capture" else ["--out", name]), *more)


def outputs(name):
    """What a run computes. Where it samples, it has a seed."""
    model = agora.load(name)
    if name == "plain":
        block = next(agora.open("states")[0].trajectories())
        return model.decide_all(block.states(range(8)), block.actions)["characters"]["animation"]
    if name == "decoder":
        return model.predict(agora.open("dataset")[0].frames(0, 0, 2)[None])
    if name == "policy":
        return np.array([model.act(np.full(4, n / 50, np.float32)) for n in range(20)])
    import gymnasium

    env = agora.make(name)
    env.reset(seed=0)
    if hasattr(env, "agents"):
        agent = env.agents[0]
        seen = env.step(dict.fromkeys(env.agents, 1))[0][agent]
        return gymnasium.spaces.flatten(env.observation_space(agent), seen).astype(float)
    return env.step(1)[0].astype(float)


def make():
    shutil.copytree(FIRST / "capture", "first")
    shutil.copytree(FIRST / "other-dataset", "other")
    panorama.dataset(Path(), episodes=12)
    for number, frame in enumerate(agora.open("dataset")[0].frames(0, 0, 24)):
        Path(f"images/{number // 4}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(frame).save(f"images/{number // 4}/{number % 4}.png")
    for name in DATA:
        command(name)
    for name in RUNS:
        command(name, "--steps", STEPS)
        shutil.rmtree(f"{name}/logs", ignore_errors=True)
    expected = {name: reading.described(name) for name in DATA}
    Path("expected.json").write_text(json.dumps(expected))
    np.savez("outputs.npz", **{name: outputs(name) for name in RUNS})
    with tarfile.open(ARCHIVE, "x:xz") as archive:
        for name in (*DATA, *RUNS, "dataset", "other", "expected.json", "outputs.npz"):
            archive.add(
                name, filter=lambda entry: entry.replace(uname="", gname="", mtime=0, deep=False)
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        make()
