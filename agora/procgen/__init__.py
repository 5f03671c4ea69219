"""Seed to map, one module per theme; scenarios and spawning."""
