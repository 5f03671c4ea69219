"""Other games as sources of episodes: Gymnasium and PettingZoo environments."""
