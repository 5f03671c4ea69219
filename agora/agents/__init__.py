"""Scripted bots."""
