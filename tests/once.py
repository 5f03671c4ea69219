"""Fixtures that are made once for all of pytest's workers."""

import os
import shutil

from filelock import FileLock


def made_once(tmp_path_factory, name, make):
    """The path that `make(path)` has filled, in this worker or in another."""
    root = tmp_path_factory.getbasetemp()
    path = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "shared" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    done = path.with_suffix(".done")
    with FileLock(path.with_suffix(".lock")):
        if not done.exists():
            shutil.rmtree(path, ignore_errors=True)
            make(path)
            done.touch()
    return path
