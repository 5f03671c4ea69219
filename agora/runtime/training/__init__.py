"""One loop that trains every model, and what feeds it."""
