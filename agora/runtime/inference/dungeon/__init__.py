"""The dungeon as an environment, on the engine or a learned model: one game, or many at once."""
