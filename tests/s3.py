"""A real S3 server on loopback: SeaweedFS, whose `weed` must be on PATH.

The `s3` fixture points this process and its children at it, and at nothing else:

    def test_something(s3):
        url = s3.url("capture")     # s3://agora/<unique>/capture
        s3.restart()                # or s3.kill(), then s3.start()

Scripts can use `with Server(folder) as server:` and `server.environment()`.
"""

import contextlib
import json
import os
import random
import secrets
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

BUCKET = "agora"
ABSENT = "SeaweedFS is absent: install seaweedfs from conda-forge, and put `weed` on PATH"
_SERVICES = ("master", "volume", "filer", "s3")
_GRPC = 10_000
"""Each service also takes its port plus this."""


class Server:
    def __init__(self, folder):
        self.folder, self._process = Path(folder), None
        self.key, self.secret = secrets.token_hex(8), secrets.token_hex(16)
        self.ports = dict(zip(_SERVICES, _free_ports(len(_SERVICES)), strict=True))
        self.endpoint = f"http://127.0.0.1:{self.ports['s3']}"
        (self.folder / "data").mkdir(parents=True)
        identity = {
            "name": "tests",
            "credentials": [{"accessKey": self.key, "secretKey": self.secret}],
            "actions": ["Admin", "Read", "Write", "List", "Tagging"],
        }
        (self.folder / "keys.json").write_text(json.dumps({"identities": [identity]}))

    def __enter__(self):
        try:
            self.start()
            self.client().create_bucket(Bucket=BUCKET)
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *exception):
        self.kill()

    def url(self, name=""):
        """A place that nothing has used."""
        return f"s3://{BUCKET}/{secrets.token_hex(4)}/{name}".rstrip("/")

    def environment(self):
        """This process's, with the user's own AWS and fsspec settings and proxies left out."""
        kept = {name: value for name, value in os.environ.items() if not _steers_s3(name)}
        nothing = str(self.folder / "nothing")
        return kept | {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": nothing,
            "AWS_SHARED_CREDENTIALS_FILE": nothing,
            "BOTO_CONFIG": nothing,
            "FSSPEC_CONFIG_DIR": nothing,
        }

    def client(self):
        """Botocore's, for looking at the bucket without agora."""
        import botocore.config
        import botocore.session

        nothing = str(self.folder / "nothing")
        files = dict.fromkeys(("config_file", "credentials_file"), (None, None, nothing, None))
        session = botocore.session.Session(files | {"profile": (None, None, None, None)})
        config = botocore.config.Config(proxies={}, defaults_mode="legacy")
        return session.create_client(
            "s3",
            "us-east-1",
            endpoint_url=self.endpoint,
            aws_access_key_id=self.key,
            aws_secret_access_key=self.secret,
            config=config,
        )

    def start(self):
        """Return once it answers. After a restart, the first write may stall for 15 s."""
        flags = {
            "dir": "data",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 100,
            "volume.preStopSeconds": 0,
            "s3": "true",
            "s3.config": "keys.json",
            "s3.port.iceberg": 0,
            **{f"{name}.port": port for name, port in self.ports.items()},
        }
        command = ["weed", "server", *(f"-{name}={value}" for name, value in flags.items())]
        with (self.folder / "weed.log").open("ab") as log:
            self._process = subprocess.Popen(
                command,
                cwd=self.folder,
                env={"PATH": os.environ["PATH"], "HOME": str(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + 90
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                return socket.create_connection(("127.0.0.1", self.ports["s3"]), 1).close()
            time.sleep(0.05)
        self.kill()
        ending = (self.folder / "weed.log").read_text(errors="replace")[-2000:]
        raise RuntimeError(f"SeaweedFS did not start:\n{ending}")

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
            # It has no flag for where most of these go.
            for port in self.ports.values():
                for suffix in (port, f"grpc-{port + _GRPC}"):
                    for path in Path("/tmp").glob(f"seaweedfs-*-{suffix}.sock"):
                        path.unlink(missing_ok=True)

    def restart(self):
        self.kill()
        self.start()

    @property
    def running(self):
        return self._process is not None


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if not shutil.which("weed"):
        (pytest.fail if os.environ.get("AGORA_TESTS_NEED_S3") else pytest.skip)(ABSENT)
    with Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch, tmp_path_factory):
    import fsspec.config

    environment = s3_server.environment()
    for name in os.environ.keys() - environment.keys():
        monkeypatch.delenv(name)
    for name, value in environment.items():
        if os.environ.get(name) != value:
            monkeypatch.setenv(name, value)
    monkeypatch.setenv("AGORA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    for protocol in ("s3", "s3a"):
        monkeypatch.setitem(fsspec.config.conf, protocol, {})
    if not s3_server.running:
        s3_server.start()
    return s3_server


def _steers_s3(name):
    return name.startswith(("AWS_", "BOTO_", "FSSPEC_")) or name.lower().endswith("_proxy")


def _free_ports(count):
    """Low enough that the system never lends them, or their gRPC ports, to a client."""
    while True:
        ports = random.SystemRandom().sample(range(11_000, 21_000), count)
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            for port in ports + [port + _GRPC for port in ports]:
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return ports
