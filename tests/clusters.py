"""Real Ray and Dask clusters on loopback, whose nodes can be killed, or given another agora."""

import contextlib
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

import agora

ELSEWHERE = "/proc/self/cwd"
"""One path that is another folder on each node, as with disks that are not shared."""
needs_elsewhere = pytest.mark.skipif(not os.path.exists(ELSEWHERE), reason="needs /proc")

_RAY_HOST = """
import sys
from ray._private.node import Node
from ray.cluster_utils import Cluster

assert hasattr(Node, "start_api_server")
Node.start_api_server = lambda *arguments, **options: None
cluster, nodes = Cluster(), {}
for line in sys.stdin:
    path = line.strip()
    if path in nodes:
        cluster.remove_node(nodes[path], allow_graceful=False)
    else:
        # A dead node is noticed in 4 seconds, not 15.
        quick = {"health_check_period_ms": 1000, "health_check_failure_threshold": 4}
        nodes[path] = cluster.add_node(
            node_ip_address="127.0.0.1",
            include_dashboard=False,
            num_cpus=1,
            num_gpus=0,
            resources={"TPU": 0},
            object_store_memory=100 << 20,
            env_vars={"PYTHONPATH": path},
            _system_config={} if nodes else quick,
        )
    print("agora", cluster.address, nodes[path].node_id[:8], flush=True)
cluster.shutdown()
"""


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


class Node:
    """What is in its folder comes before the installed packages."""

    name: str

    def __init__(self, parent):
        self.folder = Path(tempfile.mkdtemp(dir=parent))
        self.path = os.pathsep.join([str(self.folder), str(Path(agora.__file__).parents[1])])

    def lose_agora(self):
        (self.folder / "agora.py").write_text("raise ModuleNotFoundError('no agora here')")
        return self

    def change_agora(self, file, old, new):
        ignore = shutil.ignore_patterns("runtime", "models", "prowl")
        shutil.copytree(Path(agora.__file__).parent, self.folder / "agora", ignore=ignore)
        path = self.folder / "agora" / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
        return self

    def mend(self):
        shutil.rmtree(self.folder)
        self.folder.mkdir()


class RayNodes:
    """`environment` is what a command needs to join them."""

    def __init__(self, folder):
        self.folder, self.nodes = folder, []
        self._temporary = tempfile.mkdtemp(prefix="ray-", dir="/tmp")  # Its sockets need it short.
        self.environment = os.environ | {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_TMPDIR": self._temporary,
        }
        self.environment.pop("RAY_ADDRESS", None)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._host = psutil.Popen(
            [sys.executable, "-c", _RAY_HOST], env=self.environment, cwd=folder, **pipes
        )
        self._started = set()

    def add(self, node=None):
        node = node or Node(self.folder)
        self.address, node.name = self._tell(node)
        self.nodes.append(node)
        return node

    def kill(self, node):
        self._tell(node)
        self.nodes.remove(node)

    def close(self):
        self._started.update(self._host.children(recursive=True))
        for process in [self._host, *self._started]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._host.communicate()
        shutil.rmtree(self._temporary, ignore_errors=True)

    def _tell(self, node):
        self._started.update(self._host.children(recursive=True))
        print(node.path, file=self._host.stdin, flush=True)
        return next(line for line in self._host.stdout if line.startswith("agora ")).split()[1:]


class DaskNodes:
    """A scheduler in this process, and workers of one thread in their own."""

    def __init__(self, folder):
        import distributed

        self.folder, self.nodes = folder, []
        self._cluster = distributed.LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=100,
        )
        self.scheduler, self.address = self._cluster.scheduler, self._cluster.scheduler_address

    def add(self, *nodes):
        for node in nodes:
            options = [
                "--host",
                "127.0.0.1",
                "--dashboard-address",
                "127.0.0.1:0",
                "--no-dashboard",
            ]
            options += ["--no-nanny", "--nthreads", "1", "--name", node.folder.name]
            node.process = psutil.Popen(
                [sys.executable, "-m", "distributed.cli.dask_worker", self.address, *options],
                env=os.environ | {"PYTHONPATH": node.path, "TMPDIR": str(self.folder)},
                cwd=self.folder,
                stderr=subprocess.DEVNULL,
            )
            self.nodes.append(node)
        for node in nodes:
            wait_until(lambda node=node: node.folder.name in self.scheduler.aliases)
            node.name = self.scheduler.aliases[node.folder.name]
        wait_until(lambda: len(self.scheduler.running) == len(self.nodes))

    def kill(self, node):
        node.process.kill()
        node.process.wait()
        self.nodes.remove(node)
        wait_until(lambda: node.name not in self.scheduler.workers)

    def close(self):
        for node in self.nodes:
            node.process.kill()
            node.process.wait()
        self._cluster.close()
