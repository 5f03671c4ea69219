"""Making sure that Ctrl-C ends a command, and with no traceback."""

import atexit
import contextlib
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from types import FrameType

LONGEST_IMPORT = 10
"""Seconds for which Ctrl-C waits for an import to end."""


@contextlib.contextmanager
def careful_interrupts() -> Iterator[None]:
    """Send Ctrl-C again, a moment later, if it lands where Python cannot raise it cleanly.

    Compiled libraries print it or crash while they are imported, and a finaliser drops it.
    """
    deadline: list[float] = []

    def handler(number: int, frame: FrameType | None) -> None:
        deadline[:] = deadline or [time.monotonic() + LONGEST_IMPORT]
        if _importing(frame) and time.monotonic() < deadline[0]:
            _again()
        else:
            raise KeyboardInterrupt

    def hook(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is KeyboardInterrupt:
            _again()
        else:
            usual(dropped)

    if threading.current_thread() is not threading.main_thread() or (
        signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield
        return
    usual, sys.unraisablehook = sys.unraisablehook, hook
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = usual
        # Last in, first out: Ctrl-C in a library's exit handler ends it with no traceback.
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_DFL)


def follows_ctrl_c(error: BaseException | None) -> bool:
    """A library that is interrupted halfway may raise an error of its own."""
    while isinstance(error, Exception):
        error = error.__context__
    return isinstance(error, KeyboardInterrupt)


def _importing(frame: FrameType | None) -> bool:
    files = (one.f_code.co_filename for one, _ in traceback.walk_stack(frame))
    return "<frozen importlib._bootstrap>" in files


def _again() -> None:
    arguments = [threading.main_thread().ident, signal.SIGINT]
    threading.Timer(0.01, signal.pthread_kill, arguments).start()
