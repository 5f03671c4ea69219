"""A real `agora` command in a process of its own, watched as it writes. Linux only."""

import contextlib
import functools
import os
import re
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

PATIENCE = 180
"""Seconds after which a command is taken to hang."""
GRACE = 15
"""Seconds in which the processes of a command must follow it."""
POLL = 0.008
_NAMESPACE = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
# The working folder stays the one under the mount, so files can be carried in and out again.
_ON_SMALL_DISK = """size=$1 disk=$2; shift 2
cd "$disk" && mount -t tmpfs -o "size=$size" small "$disk" && cp -a . "$disk" || exit 99
touch "$disk.mounted"; (cd "$disk/.." && "$@"); status=$?
find . -mindepth 1 -delete && cp -a "$disk/." . && exit $status"""


@functools.cache
def can_mount():
    """Whether a small file system can be had, in a namespace that nothing else sees."""
    with contextlib.suppress(OSError):
        command = [*_NAMESPACE, "mount -t tmpfs small /tmp"]
        return subprocess.run(command, capture_output=True).returncode == 0
    return False


class Command:
    """It runs in the folder `place`, writes under `place/disk`, and has `place/tmp` as TMPDIR.

    With `room` it has a disk of that many bytes, or where `can_mount` is false, files of that size.
    """

    def __init__(self, arguments, place, label, room=None):
        self._output, self._errors = place / f"{label}.out", place / f"{label}.err"
        self._disk, self._mounted = place / "disk", room is not None and can_mount()
        command, limit = [sys.executable, "-m", "agora", *arguments, "--json"], None
        if self._mounted:
            command = [*_NAMESPACE, _ON_SMALL_DISK, "sh", str(room), str(self._disk), *command]
        elif room is not None:
            limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
        # PyTorch would otherwise keep its compiler's cache in TMPDIR.
        changes = {"TMPDIR": place / "tmp", "TORCHINDUCTOR_CACHE_DIR": place / "cache"}
        with self._output.open("w") as output, self._errors.open("w") as errors:
            self.process = subprocess.Popen(
                command,
                cwd=place,
                env={"OMP_NUM_THREADS": "1", **os.environ, **changes},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
                preexec_fn=limit,
            )
        self.began, self.hung = time.monotonic(), False
        self._old, self.files = set(files_under(self._disk)), set()

    @property
    def output(self):
        return self._output.read_text()

    @property
    def errors(self):
        return self._errors.read_text()

    @property
    def disk(self):
        """As the command sees it."""
        if self._mounted and self._disk.with_suffix(".mounted").exists():
            return Path(f"/proc/{self.process.pid}/root{self._disk}")
        return self._disk

    def running(self):
        """Wait a moment, and say whether it still runs. One that hangs is killed."""
        time.sleep(POLL)
        if self.process.poll() is None and time.monotonic() - self.began > PATIENCE:
            self.hung = True
            os.killpg(self.process.pid, signal.SIGKILL)
        return self.process.poll() is None

    def wait(self):
        while self.running():
            time.sleep(4 * POLL)
        return self.process.returncode

    def count_files(self):
        """The new files that it has been seen to write, drafts included."""
        self.files.update(files_under(self._disk))
        return len(self.files - self._old)

    def has_started(self):
        """Whether Python has reached agora's own code, which is what loads NumPy."""
        return "numpy" in Path(f"/proc/{self.process.pid}/maps").read_text()

    def children(self, marks):
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                program = "".join(child.cmdline()[:1]) + " "
                if any(mark in program for mark in marks) and not re.match(
                    r"ray::\w+Agent", program
                ):
                    found.append(child)
        return found


def files_under(folder):
    return [f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names]


def end_survivors(place, wait=True):
    """Name and kill what the commands in `place` left running. An orphan keeps their folder."""
    survivors = [
        process
        for process in psutil.process_iter(["cwd", "cmdline"])
        if f"{process.info['cwd']}/".startswith(f"{place}/")
    ]
    deadline = time.monotonic() + GRACE * wait
    while (survivors := list(filter(_alive, survivors))) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in survivors:
        with contextlib.suppress(psutil.Error):
            process.kill()
    return [" ".join(process.info["cmdline"] or ())[:100] for process in survivors]


def _alive(process):
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
