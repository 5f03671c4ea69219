"""The code that paints the atlas. It runs when the art changes, never during a capture."""
