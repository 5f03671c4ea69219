"""What each released format version wrote. A folder here is never changed once it is released."""
