"""Reinforcement learning of the policies."""
