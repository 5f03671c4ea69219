"""A toolkit for multi-agent world models."""
