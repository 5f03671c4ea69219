import json
import shutil
import subprocess
import sys

import pytest

import agora
from agora.cli import COMMANDS
from tests.commands import invoke, refusal, result_of


def modules_after(*arguments):
    code = (
        "import sys; from agora.cli import main; "
        "main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_help_imports_nothing_heavy():
    assert not modules_after("--help") & {"numpy", "numba", "pyarrow", "rich"}


def test_one_worker_needs_no_ray_dask_or_torch(tmp_path):
    capture = modules_after(
        "capture", tmp_path / "c", "--episodes", 2, "--ticks", 2, "--workers", 1
    )
    build = modules_after("build-dataset", tmp_path / "c", "--out", tmp_path / "d", "--workers", 1)
    assert "numba" in capture & build and not (capture | build) & {"ray", "dask", "torch"}


@pytest.mark.parametrize("name", ["capture", "build-dataset", "info", "verify"])
def test_help_has_an_example(name):
    text = invoke(name, "--help").stdout
    assert name in COMMANDS and f"agora {name} data/" in text and "--json" in text


def test_a_kind_of_model_shows_only_its_own_flags():
    helps = {
        kind: invoke("train", kind, "--help").stdout for kind in ("sim", "renderer", "decoder")
    }
    assert [kind for kind in helps if "--history-dropout" in helps[kind]] == ["renderer"]
    assert [kind for kind in helps if "--backbone" in helps[kind]] == ["decoder"]


def test_an_export_that_needs_torch_names_the_extra():
    code = "import sys, agora; sys.modules['torch'] = None; agora.PPOLearner"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "AgoraError: this needs torch, from the train extra" in errors


def test_help_leaves_out_what_needs_an_absent_torch(monkeypatch):
    assert dir(agora) == sorted(agora.__all__)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert set(agora.__all__) - set(dir(agora)) == {"PPOLearner", "ProwlConfig", "run_prowl"}


def test_every_export_exists():
    assert all(callable(getattr(agora, name)) for name in agora.__all__)


def test_the_whole_path_with_spaces_and_accents(tmp_path):
    capture, dataset = tmp_path / "mes données [1]", tmp_path / "jeu d'été #2"
    options = ("--episodes", 2, "--ticks", 9, "--views", 3, "--theme", "sewer", "--workers", 1)
    result = invoke("capture", capture, *options, "--json")
    captured = json.loads(result.stdout)
    assert result.stderr.index("Expecting to use") < result.stderr.index("2/2 episodes")
    assert (captured["episodes"], captured["frames"]) == (2, 60)
    assert captured["bytes"] == sum(
        f.stat().st_size for f in capture.glob("episodes/**/*") if f.is_file()
    )
    assert result_of("info", capture) == captured and captured["themes"]["sewer"] == 2

    built = result_of("build-dataset", capture, "--out", dataset, "--size", "33x21", "--stride", 2)
    assert (built["frames"], built["size"]) == (30, [33, 21]) and built == result_of(
        "info", dataset
    )
    assert "sewer 2" in invoke("info", dataset).stdout
    assert result_of("verify", dataset, "--replay")["ok"]


def test_verify_fails_and_names_the_episode(state_capture_path, tmp_path):
    copy = shutil.copytree(state_capture_path, tmp_path / "copy")
    name = agora.open(copy).ids[3]
    (copy / "episodes" / name / "events.parquet").unlink()
    result = invoke("verify", copy, "--json")
    report = json.loads(result.stdout)
    assert result.exit_code == 1 and not report["ok"] and name in report["problems"][0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("capture out --theme swamp", "unknown theme 'swamp': choose from cave"),
        ("capture out --mode chess", "unknown mode 'chess'"),
        ("capture out --episodes 0", "episodes must be from 1"),
        ("capture out --episodes 1000000000000", "episodes must be from 1"),
        ("capture out --ticks -5", "ticks must be from 1"),
        ("capture out --views 21", "views must be from 1 to 20"),
        ("capture out --forks 0", "forks must be from 1"),
        ("capture out --workers 0", "workers must be from 1"),
        ("capture out --teams 15,15", "at most 20"),
        ("capture out --teams five", "such as 5,5"),
        ("capture .", "it holds notes.txt"),
        ("capture notes.txt", "is a file"),
        ("capture nonsense://out", "cannot open"),
        ("build-dataset absent --out out", "does not exist"),
        ("build-dataset absent --out out --size 0x5", "sides from 1"),
        ("build-dataset absent --out out --size big", "such as 160x120"),
        ("build-dataset absent --out out --stride 0", "stride must be from 1"),
        ("build-dataset absent --out out --val 0.7 --test 0.7", "at most 1"),
        ("build-dataset absent --out out --val nan", "fractions"),
        ("build-dataset absent --out out --event party", "unknown event"),
        ("info .", "has no agora.json"),
        ("verify absent", "does not exist"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(tmp_path, monkeypatch, arguments, message):
    (tmp_path / "notes.txt").write_text("mine")
    monkeypatch.chdir(tmp_path)
    assert message in refusal(*arguments.split())
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
