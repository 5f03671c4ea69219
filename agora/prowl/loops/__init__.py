"""PROWL's loops, for any game: they know only the protocols in `protocols.py`."""
