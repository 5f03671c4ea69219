import functools
import json

from click.testing import CliRunner

from agora.cli import main
from agora.models.layers import training as layers_training
from agora.models.simulation.training import SimulationLoader
from agora.runtime import demo
from agora.runtime.evaluation import rendering, world
from agora.runtime.serve import server


def test_the_demo_runs_once_and_then_serves_what_it_trained(tmp_path, monkeypatch):
    tiny = {
        "state_episodes": 12,
        "frame_episodes": 6,
        "ticks": 24,
        "clips": 1,
        "play_minutes": 0.01,
    }
    monkeypatch.setattr(demo, "DemoConfig", functools.partial(demo.DemoConfig, **tiny))
    monkeypatch.setattr(layers_training, "STRETCHES_PER_POOL", 4)
    for feed in (layers_training.LayersLoader, SimulationLoader):
        monkeypatch.setattr(feed, "steps_per_pool", 8)
        monkeypatch.setattr(feed, "validation_steps", 2)
    monkeypatch.setattr(rendering, "CLIP_FRAMES", 2)
    monkeypatch.setattr(world, "ROLLOUT_FRAMES", 2)
    arguments = ["demo", str(tmp_path), "--minutes", "0.01"]
    first = CliRunner().invoke(main, [*arguments, "--no-serve", "--json"])
    result = json.loads(first.stdout)
    assert "Stage 4 of 4" in first.stderr
    assert result["scores"]["sim"]["cases"]["move_accuracy"] > 0

    def stamps():
        kinds = ("*.safetensors", "*.html", "states.parquet")
        return {path: path.stat().st_mtime_ns for kind in kinds for path in tmp_path.rglob(kind)}

    before, serve, stop = stamps(), server.serve, server.threading.Event()
    stop.set()
    monkeypatch.setattr(server, "serve", functools.partial(serve, stop=stop))
    second = CliRunner().invoke(main, [*arguments, "--port", "0"])
    assert stamps() == before
    assert result["report"] in second.stdout and "Play at http://127.0.0.1:" in second.stdout
    assert result["scores"]["settings"]["sim"] in second.stderr
