"""Scripted bots, a path planner, and the trained policies."""
