"""Scripted players whose choices follow from the picture, for an action decoder to imitate.

agora capture data/gathered --env Crafter --policy benchmarks.players:Gatherer
agora capture data/pong --env ALE/Pong-v5 --policy benchmarks.players:Returner
"""

import numpy as np


class Gatherer:
    """Crafter: walks to the nearest tree in view and fells it. With none, it roams."""

    MOVES = {(0, -1): 1, (0, 1): 2, (-1, 0): 3, (1, 0): 4}
    DO = 5

    def reset(self, seed):
        self.random, self.heading = np.random.default_rng(seed), 1

    def act(self, picture):
        tiles = picture[:49, :63].reshape(7, 7, 9, 7, 3).mean(axis=(1, 3))
        grass = np.median(tiles[..., 1])
        trees = (tiles[..., 1] < 0.72 * grass) & (tiles[..., 2] < 0.45 * tiles[..., 1])
        trees[3, 4] = False
        offsets = np.argwhere(trees) - (3, 4)
        if not len(offsets):
            if self.random.random() < 0.2:
                self.heading = int(self.random.integers(1, 5))
            return self.heading
        down, right = offsets[abs(offsets).sum(axis=1).argmin()]
        move = self.MOVES[(np.sign(down), 0) if abs(down) > abs(right) else (0, np.sign(right))]
        facing, self.heading = self.heading == move, move
        return self.DO if facing and abs(down) + abs(right) == 1 else move


class Returner:
    """Pong: keeps the paddle level with the ball."""

    STAY, UP, DOWN = 0, 2, 3

    def act(self, picture):
        court = picture[34:194]
        ball = np.argwhere(court[..., 2] > 200)
        paddle = np.flatnonzero(court[:, 141, 1] > 150)
        if not len(ball) or not len(paddle):
            return self.STAY
        gap = ball[:, 0].mean() - paddle.mean()
        return self.UP if gap < -8 else self.DOWN if gap > 8 else self.STAY
