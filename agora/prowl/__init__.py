"""Reinforcement learning: the agents, and PROWL's loops on any world and on the dungeon."""
