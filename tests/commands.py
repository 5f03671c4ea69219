"""Running the command line from tests."""

import json
import subprocess
import sys

from click.testing import CliRunner

from agora.cli import main

AGORA = [sys.executable, "-m", "agora"]


def invoke(*arguments):
    """In this process. Anything but a clean exit is raised."""
    return CliRunner().invoke(main, [str(part) for part in arguments], catch_exceptions=False)


def result_of(*arguments):
    result = invoke(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def refusal(*arguments):
    """The message of a command that must fail."""
    result = invoke(*arguments)
    assert result.exit_code != 0 and not result.stdout
    return result.stderr


def start(*arguments, **options):
    """In a process of its own."""
    command = [*AGORA, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, **pipes | options)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
