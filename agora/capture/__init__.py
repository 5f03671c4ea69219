"""Sources of episodes, the Ray farm, and replay."""
