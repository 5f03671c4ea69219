import numba

from agora.cli import output


def test_a_slow_first_step_does_not_count_towards_the_time_left(monkeypatch, capsys):
    progress = output.TerminalProgress()
    progress.begin("Capturing", 12, "episodes")
    began = output.time.monotonic()
    for seconds in (100, 111):
        monkeypatch.setattr(output.time, "monotonic", lambda now=began + seconds: now)
        progress.advance()
    first, second = capsys.readouterr().err.splitlines()
    assert "1/12" in first and "left" not in first
    assert second.endswith("0:01:50 left")


def test_a_terminal_is_told_once_of_compiling(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    double = numba.njit(lambda number: 2 * number)
    for told in (1, 0):
        with output.working():
            double(1), double(1.0)
        assert capsys.readouterr().err.count(output.COMPILING) == told
