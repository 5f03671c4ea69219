"""The one error that users are meant to see."""


class AgoraError(Exception):
    """Bad input or damaged data. The message names the cause; commands print it with no traceback."""
