import re
import shlex
import subprocess
import sys
from pathlib import Path

import agora

DOCS = Path(__file__).parents[2] / "docs"
PAGE, CAPTURE = ((DOCS / name).read_text(encoding="utf-8") for name in ("agents.md", "capture.md"))
LOOP, MANY = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
((POLICY, COMMAND),) = re.findall(r"```python\n(.*?)```\s+```sh\n(.*?)```", CAPTURE, re.DOTALL)


def test_the_loop_plays_an_episode():
    names = {}
    exec(LOOP, names)
    assert names["infos"]["player_0"]["tick"] == 200
    assert f"float32 {names['observations']['player_0'].shape}" in PAGE


def test_many_games_take_a_step():
    exec(MANY.replace("256", "2"), names := {"agora": agora})
    assert names["observations"].shape == (2, 4, 452)


def test_the_policy_is_recorded(tmp_path):
    (tmp_path / "circling.py").write_text(POLICY)
    program = [sys.executable, "-c", "from agora.cli import main; main()"]
    subprocess.run([*program, *shlex.split(COMMAND)[1:]], cwd=tmp_path, check=True)
    rows = [
        row for row in agora.open(tmp_path / "circles")[0].actions.to_pylist() if not row["slot"]
    ]
    assert {(row["move"], row["aim"]) for row in rows} == {(1 + n, 2 * n) for n in range(8)}
