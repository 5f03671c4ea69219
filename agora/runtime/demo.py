"""From nothing to a trained and scored world model, in one folder, by the ordinary commands."""

import contextlib
import math
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from agora.adapters.opening import open_data
from agora.agents.trained import AI
from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.base.progress import SILENT, Progress
from agora.capture.config import CaptureConfig
from agora.capture.run import capture
from agora.dataset.build import build_dataset
from agora.dataset.config import DatasetConfig
from agora.runtime.evaluation.folder import REPORT, UNFINISHED, read_scores
from agora.runtime.evaluation.world import EvaluationConfig, evaluate
from agora.runtime.inference.loading import renderer_factory, world_factory
from agora.runtime.runs import TRAINING
from agora.runtime.training.config import TrainConfig
from agora.runtime.training.train import train
from agora.store.files.folders import Folder
from agora.store.manifests import MANIFEST
from agora.store.schema import HEADER


@dataclass(frozen=True, kw_only=True)
class DemoConfig:
    minutes: float = 6
    """Of training, for both models together. They train side by side, so it takes half as long."""
    state_episodes: int = 600
    frame_episodes: int = 96
    ticks: int = 600
    clips: int = 10
    play_minutes: float = 1

    def __post_init__(self) -> None:
        if not 0 < self.minutes < math.inf:
            raise AgoraError(f"--minutes must be more than 0, not {self.minutes}")


class Stage(NamedTuple):
    name: str
    minutes: float
    """Roughly, on two cores, compiling included."""
    run: Callable[[], object]


def run_demo(folder: Path, config: DemoConfig, progress: Progress = SILENT) -> Json:
    """Do whichever stages are not yet done, and return the paths of the results and the scores."""
    sim, renderer, report = folder / "runs" / "sim", folder / "runs" / "layers", folder / "report"
    each = config.minutes / 2

    def gather(name: str, episodes: int, ai: str) -> None:
        if (folder / name / MANIFEST).exists():
            return
        captured = folder / "captures" / name
        # An earlier release's unfinished capture goes on with its own players.
        if (captured / HEADER).exists() and open_data(captured).settings.get("ai", ai) != ai:
            ai = AI[0]
        settings = CaptureConfig(
            episodes=episodes, ticks=config.ticks, views=2, frames=False, ai=ai
        )
        capture(captured, settings, 1, progress)
        build_dataset([captured], folder / name, DatasetConfig(draw_on_read=True), 1, progress)

    def learn() -> None:
        settings = TrainConfig(kind="renderer", minutes=each)
        with _training_beside("sim", folder / "states", "--out", sim, "--minutes", each):
            train(folder / "frames", renderer, settings, progress)
            (renderer / TRAINING).unlink(missing_ok=True)  # 500 MB, and layers resumes without it

    def score() -> None:
        settings = EvaluationConfig(
            sims=(world_factory(sim),),
            renderers=(renderer_factory(renderer),),
            clips=config.clips,
            play_minutes=config.play_minutes,
        )
        score_once(folder / "frames", report, settings, progress)

    stages = [
        # Bots make presses that trained monsters never do, as people do.
        Stage("capturing states", 1, lambda: gather("states", config.state_episodes, "bots")),
        Stage(
            "capturing play to draw", 0.2, lambda: gather("frames", config.frame_episodes, AI[0])
        ),
        Stage("training the sim and the renderer", each + 0.4, learn),
        Stage("scoring on unseen maps", 1.5, score),
    ]
    run_stages(stages, progress)
    paths = {"sim": sim, "renderer": renderer, "report": report / REPORT}
    scores = read_scores(Folder.at(report))
    return {name: str(path) for name, path in paths.items()} | {"scores": scores}


@contextlib.contextmanager
def _training_beside(*arguments: object) -> Iterator[None]:
    """`agora train`, in a process of its own. It saves and stops if this one is interrupted."""
    command = [sys.executable, "-m", "agora", "train", *map(str, arguments), "--threads", "1"]
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True) as process:
            try:
                yield
                process.wait()
            except BaseException:
                process.send_signal(signal.SIGINT)
                process.wait()
                raise
        if process.returncode:
            log.seek(0)
            raise AgoraError(f"training the {arguments[0]} failed: {log.read().strip()[-500:]}")


def run_stages(stages: list[Stage], progress: Progress) -> None:
    for number, stage in enumerate(stages):
        left = math.ceil(sum(later.minutes for later in stages[number:]))
        progress.note(
            f"\nStage {number + 1} of {len(stages)}: {stage.name}. "
            f"About {left} minutes left in all, less what is already done."
        )
        stage.run()


def score_once(dataset: Path, report: Path, config: EvaluationConfig, progress: Progress) -> None:
    """Unless the report is already of these models."""
    scored = read_scores(Folder.at(report))
    done, wanted = scored.get("settings", {}), {"sim": config.sims, "renderer": config.renderers}
    same = all(done.get(kind) == one.description for kind in wanted for one in wanted[kind])
    if not (current := same and "findings" in scored) or (report / UNFINISHED).exists():
        evaluate(dataset, report, replace(config, overwrite=bool(done) and not current), progress)
