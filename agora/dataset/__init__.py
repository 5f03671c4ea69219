"""Captures to shards, and shards to training clips."""
