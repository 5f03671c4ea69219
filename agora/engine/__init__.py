"""The reference rules, the art, and scene tokens to pixels."""
