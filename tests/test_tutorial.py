"""docs/your-game.md, as typed, with a few steps in place of minutes of training."""

import re
import shlex
import signal
import sys
import urllib.request
from pathlib import Path

import agora
from agora.runtime.training import decoder_feed
from tests.commands import result_of, start

PAGE = Path(__file__).parents[1] / "docs/your-game.md"


def serves(arguments):
    server = start(*arguments, "--port", 0)
    try:
        found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stdout)
        address = next(filter(None, found))[0]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as page:
            return page.status == 200
    finally:
        server.send_signal(signal.SIGINT)
        server.communicate(timeout=120)


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(decoder_feed, "VALIDATION_CLIPS", 32)
    results = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        if code.startswith("# chase.py"):
            Path("chase.py").write_text(code)
        elif language == "python":
            exec(code, {})
        else:
            code = re.sub(r"--minutes \d+", "--steps 2", code).replace("--clips 4", "--clips 1")
            for _, *arguments in map(shlex.split, code.splitlines()):
                serving = arguments[0] == "serve"
                results[arguments[0]] = serves(arguments) if serving else result_of(*arguments)
    sys.modules.pop("chase")

    assert results["serve"] and results["export"]["episodes"] == 60
    assert results["eval"]["renderer"]["baseline"]["next_psnr"] < 30
    assert agora.open("data/played")[0].ticks == 50 and len(agora.open("data/imitated")) == 2
    original, imported = agora.open("data/chase")[0], agora.open("data/imported")[0]
    assert (imported.action_array() == original.action_array()).all()
