"""The `layers` renderer: learned patches, placed by the tokens and composited in depth order."""
