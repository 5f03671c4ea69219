"""State to scene tokens, wall grids, simulation inputs and observations."""
