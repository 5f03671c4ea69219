"""Networks and their losses. Nothing here imports the engine."""
