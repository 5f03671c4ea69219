"""Episodes on disk: the schema, writers, readers and checksums."""
