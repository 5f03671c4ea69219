"""Running many small jobs on Ray, on this machine and on loopback only."""

import contextlib
import functools
import itertools
import logging
import os
import re
import secrets
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from agora.errors import AgoraError

Job = Callable[[int], None]

TASKS_PER_WORKER = 2
LONGEST_TEMPORARY_PATH = 39
"""In bytes. Ray puts its sockets under this folder, and their paths are limited."""

_AGENT = re.compile(r"/agent\.py|/agent/main\.py|^ray::\w+Agent")
_workers: dict[str, Any] = {}


def allowed_cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:
        quota, period = map(int, file.read().split())
        cores = min(cores or 1, -(-quota // period))
    return cores or 1


def run_farm(
    prepare: Callable[[], Job],
    numbers: Iterable[int],
    workers: int,
    done: Callable[[], None],
    own_job: Job | None = None,
) -> None:
    """Each worker calls `prepare` once, and what it returns for some of the numbers.

    With `own_job` this process is one of the workers, and so has no wait for Ray to start.
    A job may run twice if its worker dies, so it must be safe to repeat.
    """
    waiting, lock, stop = iter(numbers), threading.Lock(), threading.Event()

    def take(count: int) -> list[int]:
        with lock:
            return list(itertools.islice(waiting, count))

    workers -= own_job is not None
    dispatch = functools.partial(_dispatch, prepare, take(workers), take, workers, done, stop)
    if own_job is None:
        dispatch()
        return
    with ThreadPoolExecutor(1, "agora-farm") as pool:
        farm = pool.submit(dispatch)
        try:
            while not (farm.done() and farm.exception()) and (mine := take(1)):
                own_job(mine[0])
                done()
            farm.result()
        finally:
            stop.set()


def _dispatch(
    prepare: Callable[[], Job],
    first: list[int],
    take: Callable[[int], list[int]],
    workers: int,
    done: Callable[[], None],
    stop: threading.Event,
) -> None:
    with _local_ray(workers) as ray:
        submit = functools.partial(ray.remote(_run_job).remote, secrets.token_hex(8), prepare)
        running = [submit(number) for number in first]
        while running and not stop.is_set():
            finished, running = ray.wait(running, timeout=0.2)
            if not finished:
                continue
            try:
                problem = ray.get(finished[0])
            except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
                problem = (
                    "a worker died again and again, perhaps for lack of memory. "
                    "Finished episodes are kept: try again with fewer --workers"
                )
            if problem:
                raise AgoraError(problem)
            done()
            running += map(submit, take(TASKS_PER_WORKER * workers - len(running)))


def _run_job(key: str, prepare: Callable[[], Job], number: int) -> str | None:
    """An error that users should see comes back as text, because Ray would add a traceback."""
    try:
        if key not in _workers:
            _workers.clear()
            _workers[key] = prepare()
        _workers[key](number)
    except AgoraError as error:
        return str(error)
    return None


@contextlib.contextmanager
def _local_ray(workers: int) -> Iterator[Any]:
    # Ray reads these when it is imported. Without them it listens on the routable address.
    os.environ.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_AUTH_MODE="token",
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    )
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray
    from ray._private import node, ray_constants

    if ray.is_initialized() or getattr(ray_constants, "ENABLE_RAY_CLUSTER", True):
        raise AgoraError(
            "Ray was imported or started before agora could keep it on loopback: "
            "capture from a process of its own, or use one worker"
        )
    if not hasattr(node.Node, "start_api_server"):
        raise AgoraError(
            f"agora cannot keep Ray {ray.__version__} from calling out: "
            "install the version that agora requires, or use --workers 1"
        )
    # That process asks cloud metadata addresses who it is, and no setting stops it.
    node.Node.start_api_server = lambda *arguments, **options: None  # type: ignore[method-assign]

    parent = tempfile.gettempdir()
    if len(os.fsencode(f"{parent}/agora-12345678")) > LONGEST_TEMPORARY_PATH:
        parent = "/tmp"
    folder = tempfile.mkdtemp(prefix="agora-", dir=parent)
    with _sweeper(folder) as sweeper:
        try:
            ray.init(
                address="local",
                include_dashboard=False,
                _node_ip_address="127.0.0.1",
                num_cpus=workers,
                num_gpus=0,
                resources={"TPU": 0},
                object_store_memory=100 << 20,
                _temp_dir=folder,
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
            print(*_agents(), file=sweeper.stdin, flush=True)
            yield ray
        finally:
            ray.shutdown()
            print(file=sweeper.stdin)


def _sweeper(folder: str) -> subprocess.Popen[str]:
    """Removes Ray's folder once its input closes, which it does even if this process is killed.

    It also ends the processes named on the last line that it was sent: Ray's agents outlive a
    killed driver, where its other processes do not.
    """
    script = 'while read line; do ids=$line; done; [ -z "$ids" ] || kill -9 $ids; rm -rf "$1"'
    return subprocess.Popen(
        ["/bin/sh", "-c", script, "sh", folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    )


def _agents() -> Iterator[int]:
    import psutil  # Ray ships it

    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            command = " ".join(process.cmdline()[:3])
            if _AGENT.search(command) and psutil.Process(process.ppid()).name() == "raylet":
                yield process.pid
