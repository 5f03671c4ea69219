"""The command, on videos whose frames show their numbers and logs whose actions repeat them."""

import shutil

import numpy as np
import pytest

import agora
from tests.commands import contents, invoke, refusal, result_of
from tests.formats.video_log.painted import numbers, paint

KEPT = [n for n in range(60) if n % 7 != 3 and not 20 <= n < 30]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    paint(folder / "even.mp4", 60)
    paint(folder / "fast.mov", 120, rate=60)
    paint(folder / "late.mp4", 60, "-output_ts_offset", 0.5)
    paint(folder / "uneven.mkv", 60, "-vf", r"select=not(eq(mod(n\,7)\,3)+between(n\,20\,29))")
    return folder


@pytest.fixture
def command(videos, tmp_path):
    def command(names, header, rows, *options):
        (tmp_path / "log.csv").write_text("\n".join([header, *map(str, rows)]))
        paths = [videos / name for name in names.split()]
        return (
            "import",
            *paths,
            "--actions",
            tmp_path / "log.csv",
            "--out",
            tmp_path / "c",
            *options,
        )

    return command


@pytest.fixture
def imported(command, tmp_path):
    def imported(*arguments):
        result = invoke(*command(*arguments))
        assert result.exit_code == 0, result.output
        return agora.open(tmp_path / "c"), result.stderr

    return imported


def timed(frames, start=0.0):
    return [f"{start + n / 30:.3f},{n}" for n in frames]


def shown_and_done(episode):
    return numbers(episode.frames()), episode.action_array()[:, 0, 0].tolist()


@pytest.mark.parametrize("rows", [59, 60])
def test_a_row_for_each_frame(imported, rows):
    data, said = imported("even.mp4", "n", range(rows))
    assert shown_and_done(data[0]) == (list(range(60)), list(range(59)))
    assert ("last action" in said) == (rows == 60) and "--ticks" in said and data.rate == 30


@pytest.mark.parametrize("rows", [58, 61])
def test_any_other_count_is_refused_and_writes_nothing(command, tmp_path, rows):
    message = refusal(*command("even.mp4", "n", range(rows)))
    assert f"{rows} rows" in message and "60 frames" in message and not (tmp_path / "c").exists()


@pytest.mark.parametrize(
    ("video", "rows", "options", "expected"),
    [
        ("uneven.mkv", timed(range(60)), [], KEPT),
        ("uneven.mkv", timed(KEPT), [], KEPT),
        ("late.mp4", timed(range(-15, 60), 0.5), [], range(60)),
        ("late.mp4", timed(range(60), 0.5), [], range(60)),
        ("late.mp4", timed(range(60)), [], range(60)),
        ("even.mp4", timed(range(-30, 90), 1), ["--offset", 1], range(60)),
        ("even.mp4", timed(range(6, 40), -0.2), ["--offset", -0.2], range(6, 41)),
        (
            "even.mp4",
            timed(range(-9, 60), 1704067200),
            ["--offset", "2024-01-01T01:00+01:00"],
            range(60),
        ),
        ("even.mp4", timed(range(60)), ["--fps", 10], range(0, 60, 3)),
        ("even.mp4", timed(range(60)), ["--fps", 20], [n * 3 // 2 for n in range(40)]),
        ("even.mp4", [f"{(n + 0.3 * (-1) ** n) / 30},{n}" for n in range(60)], [], range(60)),
    ],
)
def test_pairing_goes_by_real_timestamps(imported, video, rows, options, expected):
    data, _ = imported(video, "time,n", rows, *options)
    assert shown_and_done(data[0]) == (list(expected), list(expected)[:-1])


def test_fps_repeats_frames_where_they_were_dropped(imported):
    data, _ = imported("uneven.mkv", "time,n", timed(range(60)), "--fps", 30, "--size", "32x8")
    on_screen = [max(kept for kept in KEPT if kept <= n) for n in range(59)]
    assert shown_and_done(data[0]) == (on_screen, list(range(58))) and data[0].size == (32, 8)


def test_a_late_video_that_fits_two_ways_is_refused(command):
    message = refusal(*command("late.mp4", "time,key,event", ["0.2,w,down", "1.1,w,up"]))
    assert "--offset 0 " in message and "--offset 0.5" in message


def test_views_agents_rewards_and_states(imported, tmp_path):
    rows = [f"{n / 30},p10,{n},0.5" for n in range(60)]
    rows += [f"{n / 30},p2,{-n}," for n in range(10, 20)]
    states = [f"{n},{who},{n / 2},ok" for n in range(60) for who in ("p10", "bat")[: 1 + (n < 5)]]
    (tmp_path / "s.csv").write_text("\n".join(["frame,id,x,mood", *states]))
    options = "--states", tmp_path / "s.csv", "--offset", 0, "--offset", 0.1
    episode = imported("even.mp4 fast.mov", "time,player,n,reward", rows, *options)[0][0]
    assert episode.agents == ("p2", "p10") and list(episode.slots) == [0, 1]
    assert numbers(episode.frames(0)) == list(range(3, 60))
    assert numbers(episode.frames(1)) == list(range(0, 114, 2))
    actions = episode.action_array()[..., 0]
    assert actions[:, 1].tolist() == list(range(3, 59))
    assert np.flatnonzero(~np.isnan(actions[:, 0])).tolist() == list(range(7, 17))
    assert sum(episode.actions["reward"].to_pylist()) == 28
    table = episode.states.to_pylist()
    assert [row["x"] for row in table if row["slot"] == 1] == [n / 2 for n in range(3, 60)]
    assert [(row["tick"], row["mood"]) for row in table if row["entity"] == "bat"] == [
        (0, "ok"),
        (1, "ok"),
    ]


def test_cutting_resuming_and_refusing(command, tmp_path, videos):
    arguments = command("even.mp4", "n,done", [f"{n},{n == 24}" for n in range(60)], "--ticks", 20)
    summary, out = result_of(*arguments), tmp_path / "c"
    assert (summary["episodes"], summary["frames"]) == (4, 63) and summary["bytes"]
    data = agora.open(out)
    for episode, (first, last) in zip(data, [(0, 20), (20, 25), (25, 45), (45, 59)], strict=True):
        assert shown_and_done(episode) == (list(range(first, last + 1)), list(range(first, last)))
    assert [episode.end for episode in data][:2] == ["time_limit", "terminated"]
    before = contents(out)
    assert not any(str(tmp_path.parent).encode() in content for content in before.values())
    assert "4 of 4 episodes are already there" in invoke(*arguments).stderr
    assert "ticks is 20 there and 30 now" in refusal(*arguments, "--ticks", 30)
    assert "size is [64, 32] there" in refusal(*arguments, "--size", "8x8")
    assert contents(out) == before
    shutil.rmtree(out / "episodes" / data.ids[2])
    assert result_of(*arguments)["digest"] == summary["digest"]
    (out / "episodes" / data.ids[0] / "actions.parquet").unlink()
    assert result_of("verify", out, "--repair")["set_aside"] == [data.ids[0]]
    assert result_of(*arguments)["digest"] == summary["digest"]
    assert result_of("verify", out)["ok"]
    assert result_of("build-dataset", out, "--out", tmp_path / "d", "--workers", 1)["episodes"] == 4


def test_further_recordings_share_the_action_space(imported, command):
    header = "time,key,event,tool"
    imported("even.mp4", header, ["0.1,a,down,axe", "0.5,w,down,bow"])
    assert "also has q" in refusal(*command("uneven.mkv", header, ["0.5,q,down,bow"]))
    assert "--values tool" in refusal(*command("uneven.mkv", header, ["0.5,w,down,saw"]))
    data, _ = imported("uneven.mkv", header, ["0.5,w,down,bow"])
    assert data.schema["action_names"] == {"tool": ["axe", "bow", "none"]}
    assert {tuple(episode.action_array()[-1, 0]) for episode in data} == {(1, 1, 1), (0, 1, 1)}


@pytest.mark.parametrize(("header", "row"), [("n", "{0}"), ("frame,n", "{0},{0}")])
def test_rows_may_count_the_frames_that_a_video_dropped(command, imported, header, row):
    arguments = "uneven.mkv", header, [row.format(n) for n in range(KEPT[-1] + 1)]
    message = refusal(*command(*arguments))
    assert "59 rows" in message and f"{len(KEPT)} frames" in message and "--fps 30" in message
    shown, done = shown_and_done(imported(*arguments, "--fps", 30)[0][0])
    assert done == list(range(58)) and [shown[n] for n in KEPT] == KEPT


def test_a_column_of_episodes_cuts_the_recording(imported):
    data, _ = imported("even.mp4", "Episode,n", [f"{n // 25},{n}" for n in range(60)])
    assert data.schema["action_space"] == {"n": None}
    assert [shown_and_done(episode)[1][0] for episode in data] == [0, 25, 50]


def test_a_capture_of_another_origin_is_refused_by_name(command, tmp_path):
    with agora.Recorder(tmp_path / "c") as recorder, recorder.episode(None) as episode:
        episode.step(1, None)
    assert "by agora.Recorder, so import cannot" in refusal(*command("even.mp4", "n", range(60)))


@pytest.mark.parametrize(("header", "rest"), [("move", ""), ("move,fire", ",no")])
def test_an_action_called_down_is_not_taken_for_the_header(imported, header, rest):
    moves = ["up", "down", "left"]
    rows = [moves[n % 3] + rest for n in range(59)]
    data, _ = imported("even.mp4", header, rows, "--values", "move=" + ",".join(moves))
    assert data[0].actions["move"].to_pylist() == [n % 3 for n in range(59)]


def test_a_video_with_no_log_has_no_action_columns(videos, command, tmp_path):
    result = invoke("import", videos / "even.mp4", "--out", tmp_path / "c")
    assert "Actions: none" in result.stderr
    assert "would mix recordings" in refusal(*command("late.mp4", "key", range(60)))
    result_of("build-dataset", tmp_path / "c", "--out", tmp_path / "d", "--workers", 1)
    [episode] = data = agora.open(tmp_path / "d")
    assert data.schema["action_space"] == {} and episode.action_array(0, 59).shape == (59, 1, 0)
    assert list(numbers(episode.frames(0))) == list(range(60))
    assert "no actions" in result_of("verify", tmp_path / "d", "--pairing")["pairing"]["verdict"]
    exporting = "export", tmp_path / "d", "--out", tmp_path / "e", "--format", "lerobot"
    assert "has no actions" in refusal(*exporting)
