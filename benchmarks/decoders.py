"""Whether a frozen `flow` backbone helps to imitate four experts from few labels.

    python benchmarks/decoders.py WORK

It resumes, and several can share WORK if each has its own `--bodies`. The backbone sees no expert
label: it has the experts' video, and random actions. Each arm's learning rate is chosen for each
body by its loss on the validation split. Scores are returns in the real environment, from 0 for
random play to 1 for the expert. Intervals are 95%, over seeds, and differences are paired.
"""

import argparse
import functools
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from bodies import BODIES, REPAINTED, UNSEEN, at_random, played, record, small
from decoder_arms import Dino, Flow, Player, Scratch, cloned
from matplotlib.figure import Figure
from prowl_tables import interval, spanned

import agora
from agora.media.video import write_video
from agora.models.decoder.network import DecoderConfig
from agora.models.decoder.training import CHUNK, IN_PLACE, DecoderLoader, imitation_loss

STEPS = {100: 200, 1000: 800, 10_000: 1400}
"""Of training, for each number of labels."""
RATES, VALIDATION, FIRST_TRIAL = (7e-4, 2e-3, 6e-3), 256, 10**9
ARMS = {
    "trained": "Trained backbone", "random": "Random backbone", "scratch": "From scratch",
    "dino": "DINOv2-small",
}  # fmt: skip
BACKBONE = (
    "history=2", "action_dropout=0.9", "inverse_dynamics=0.3", "history_noise=0.02",
    "width=64", "heads=2", "depth=4", "channels=8", "batch=16",
)  # fmt: skip
WEIGHTS = 2, 1, 3, 1, 3, 7, 4, 1
"""Of each body's random actions, and then of each one's video."""


def run(*arguments):
    subprocess.run([sys.executable, "-m", "agora", *map(str, arguments)], check=True)


def dataset(work, name, bursts=False):
    path = work / (f"{name}-random" if bursts else name)
    if not path.exists():
        record((BODIES | UNSEEN)[name], capture := path.with_suffix(".capture"), bursts)
        run("build-dataset", capture, "--out", path)
    return path


def train_backbone(work, steps):
    videos, bursts = ([dataset(work, name, x) for name in BODIES] for x in (False, True))
    flags = [f"--hide-actions={x}" for x in videos] + [f"--set={x}" for x in BACKBONE]
    flags += [f"--weight={x}" for x in WEIGHTS]
    flags += ["--out", work / "backbone", "--steps", steps, "--threads", 1]
    run("train", "renderer", *bursts, *videos, *flags)


def returns(player, make, seeds, film=None):
    """The episodes are played side by side, so that a network sees them in one batch."""
    envs = [make() for _ in seeds]
    frames = [env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)]
    totals, playing, space = np.zeros(len(envs)), set(range(len(envs))), envs[0].action_space
    player.reset(0)
    while playing:
        if film is not None and 0 in playing:
            film.append(frames[0])
        player.playing = sorted(playing)
        for n, numbers in enumerate(player.act(small(frames))):
            if n in playing:
                action = (
                    np.float32(numbers).clip(space.low, space.high)
                    if space.shape
                    else int(numbers[0])
                )
                frames[n], reward, *ends, _ = envs[n].step(action)
                totals[n] += reward
                playing -= {n} if any(ends) else set()
    return float(totals.mean())


class Trials:
    """One body's results, each kept in a file as soon as it is known."""

    def __init__(self, work, name, backbone):
        self.name, self.body, self.path = name, (BODIES | UNSEEN)[name], work / f"{name}.json"
        self.data, self.work = agora.open(dataset(work, name)), work
        self.results = json.loads(self.path.read_text()) if self.path.exists() else {}
        self.config = DecoderConfig(
            backbone=backbone.config, chunk=CHUNK, in_place=IN_PLACE, sample=False
        )

    def kept(self, key, job):
        if key not in self.results:
            self.results[key] = job()
            self.path.write_text(json.dumps(self.results))
            print(self.name, key, self.results[key], flush=True)
        return self.results[key]

    def seeds(self, seed, labels=1000):
        """The targets are set at 1,000 labels, and the others get half as many episodes."""
        count = self.body.trials // (1 if labels == 1000 else 2)
        return [FIRST_TRIAL + seed * 100 + n for n in range(count)]

    def scripted(self, choose, seeds):
        env, starts = self.body.make(), [x for seed in seeds for x in self.seeds(seed)]
        return np.mean([sum(x[2] for x in played(env, start, choose)) for start in starts])

    def loader(self, labels, seed):
        """The seeds share the largest set of labels, whose features are slow to compute."""
        config = replace(self.config, labels=labels, labels_seed=seed * (labels <= 1000))
        return DecoderLoader(self.data, DecoderLoader.fit_config(config, self.data), seed)

    def measure(self, label, arm, counts, seeds):
        known = {}

        def head(labels, seed, rate):
            loader = self.loader(labels, seed)
            steps = [loader.labels[n] for n in range(labels)]
            keys = [(window.episode.id, window.start) for window, _ in steps]
            frames, actions = loader.examples(steps)
            new = [n for n, key in enumerate(keys) if key not in known]
            for part in torch.tensor(new, dtype=torch.long).split(16) if new else ():
                known.update(zip((keys[n] for n in part), arm.features(frames[part]), strict=True))
            config = replace(loader.config, learning_rate=rate)
            features = [known[key] for key in keys]
            return config, cloned(arm, config, features, actions, STEPS[labels], seed)

        @functools.cache
        def held_out():
            loader = self.loader(1000, 0)
            windows = loader.windows["val"]
            places = np.linspace(0, len(windows) - 1, VALIDATION).astype(int)
            frames, actions = loader.collate([windows[n] for n in places])
            return torch.cat([arm.features(x) for x in frames.split(16)]), actions

        def loss(rate):
            (config, network), (features, actions) = head(1000, 0, rate), held_out()
            return imitation_loss(config, network(features), actions)[0].item()

        def scores(labels, seed):
            config, network = head(labels, seed, RATES[np.argmin(losses)])
            player, film = Player(config, arm, network), []
            found = {"own": returns(player, self.body.make, self.seeds(seed, labels), film)}
            if labels == 1000 and self.name in REPAINTED:
                found["repainted"] = returns(player, REPAINTED[self.name], self.seeds(seed)[::2])
            if (label, labels, seed) == ("trained", 1000, 1):
                np.save(self.work / f"{self.name}.npy", small(film))
            return found

        losses = self.kept(f"{label} losses", lambda: [loss(rate) for rate in RATES])
        for labels in counts:
            for seed in seeds:
                self.kept(f"{label} {labels} {seed}", functools.partial(scores, labels, seed))


def shares(results, arm, labels, game="own"):
    """Of the expert's return, for each seed."""
    found = [x[game] for key, x in sorted(results.items()) if key.startswith(f"{arm} {labels} ")]
    return (np.array(found) - results["random play"]) / (results["expert"] - results["random play"])


def report(results):
    print("| Body | Labels |", " | ".join(ARMS.values()), "| Less random | Less scratch |")
    for name, found in results.items():
        for labels, game in [(x, "own") for x in STEPS] + [(1000, "repainted")] * (
            name in REPAINTED
        ):
            each = [shares(found, arm, labels, game) for arm in ARMS]
            cells = [spanned(x, ".2f") if len(x) else "" for x in each]
            cells += [spanned(each[0] - x, "+.2f") for x in each[1:3] if len(x) == len(each[0]) > 0]
            if any(cells):
                print(f"| {name}, {game} | {labels:,} |", " | ".join(cells), "|")


def draw(results, work, folder):
    figure = Figure((11, 2.8), dpi=100, layout="constrained")
    for axes, name in zip(figure.subplots(1, len(BODIES), sharey=True), BODIES, strict=True):
        for arm, label in ARMS.items():
            mean, reach = np.transpose([interval(shares(results[name], arm, x)) for x in STEPS])
            axes.plot(list(STEPS), mean, "o-", label=label)
            axes.fill_between(list(STEPS), mean - reach, mean + reach, alpha=0.12)
        axes.set(title=name, xscale="log", xlabel="labels", ylim=(-0.1, 1.1))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("share of the expert's return")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right", frameon=False)
    figure.savefig(folder / "decoders.png")
    films = [np.load(work / f"{name}.npy") for name in BODIES]
    frames = [np.hstack([film[n % len(film)] for film in films]) for n in range(160)]
    write_video(folder / "decoders.gif", (x.repeat(2, 0).repeat(2, 1) for x in frames), 12)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=16_000, help="of the backbone")
    parser.add_argument("--backbone", type=Path, help="a run to use, in place of training one")
    parser.add_argument("--bodies", nargs="*", default=[*BODIES, *UNSEEN])
    parser.add_argument("--arms", nargs="*", default=list(ARMS))
    parser.add_argument("--labels", nargs="*", type=int, default=list(STEPS))
    parser.add_argument("--seeds", nargs="*", type=int, default=range(1, 6), help="0 is for tuning")
    parser.add_argument("--pictures", type=Path, help="a folder")
    options, results = parser.parse_args(), {}
    torch.set_num_threads(1)
    if not options.backbone:
        train_backbone(options.work, options.steps)
    backbone = agora.load(options.backbone or options.work / "backbone", device="cpu").network
    arms = Flow(backbone, True), Flow(backbone, False), Scratch(), Dino()
    for name in options.bodies:
        trials = Trials(options.work, name, backbone)
        for key, choose in (("expert", trials.body.expert), ("random play", at_random)):
            trials.kept(key, functools.partial(trials.scripted, choose, options.seeds))
        for label in options.arms:
            counts = options.labels if name in BODIES else [100, 1000]
            trials.measure(label, arms[list(ARMS).index(label)], counts, options.seeds)
        results[name] = trials.results
    report(results)
    if options.pictures:
        draw(results, options.work, options.pictures)


if __name__ == "__main__":
    main()
