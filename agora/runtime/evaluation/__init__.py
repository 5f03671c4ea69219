"""Scores of a world model on held-out maps, each beside a baseline."""
