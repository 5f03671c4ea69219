"""Whether a log is in step with its frames: how well changes of action explain changes of motion.

At each lag, a ridge regression predicts how the action changed from how the picture's motion
changed, and is scored on clips that it was not fitted to. Changes are used because held keys and
momentum make a tick's action much like its neighbours', and so blur the peak.
"""

import numpy as np
from scipy import ndimage

from agora.base.documents import Json
from agora.base.seeds import derive
from agora.media.resize import resize_if_needed
from agora.store.collection import Data
from agora.store.episode import Episode

LAGS = np.arange(-5, 6)
FRAMES, CLIP, MOST_CLIPS, FOLDS = 3000, 64, 200, 4
SIDE, GRID, BLURS = 48, 3, (1, 4)
RIDGES = 0.03, 1, 10
"""Times the Gram matrix's mean diagonal. An action that seldom changes needs a strong one."""
MOST_VALUES, MOST_COLUMNS = 32, 64
LEAST_EXPLAINED, LEAST_STEPS, LEADS = 0.03, 100, (1.15, 1.8)
"""A verdict needs this much, and a lag that is best in all folds but one and leads by a factor."""


def check_pairing(data: Data) -> Json:
    """`explained` is R² at each of `lags`, which count frames. `lag` is the best, if one is clear:
    at 2, the action that is stored two frames later is the one that caused a change."""
    found: Json = {"lags": LAGS.tolist(), "explained": None, "lag": None}
    if len(data) and not data.schema["action_space"]:
        return found | {"verdict": "There are no actions to pair with the frames."}
    features, actions = list[np.ndarray](), list[np.ndarray]()
    for number in range(MOST_CLIPS if len(data) else 0):
        if sum(map(len, features)) >= FRAMES:
            break
        # The episodes in a scattered order, and then each one's next stretch.
        turn, place = divmod(number, len(data))
        episode = data[place * len(data) // MOST_CLIPS if len(data) > MOST_CLIPS else place]
        stretches = -(-(episode.frame_count - 1) // CLIP)
        if turn < stretches and episode.frame_count > 2:
            start = (derive("pairing", episode.id) + turn) % stretches * CLIP
            stop = min(start + CLIP, episode.frame_count - 1)
            features.append(np.diff(_motion(data, episode, start, stop), axis=0))
            actions.append(_lagged(data, episode, start, stop))
    if (steps := sum(map(len, features))) < LEAST_STEPS:
        return found | {"verdict": f"The pairing cannot be judged from only {steps} steps."}
    # Where actions seldom change, the other steps only add noise. Elsewhere they sharpen the peak.
    for only_changes, lead in zip((False, True), LEADS, strict=True):
        by_fold = _explained(np.concatenate(features), np.concatenate(actions, 1), only_changes)
        explained = by_fold.mean(axis=0)
        *_, second, best = np.argsort(explained)
        clear = explained[best] >= max(LEAST_EXPLAINED, lead * explained[second])
        if clear := clear and (by_fold.argmax(axis=1) == best).sum() >= FOLDS - 1:
            break
    found |= {
        "explained": explained.clip(0).round(4).tolist(),
        "lag": int(LAGS[best]) if clear else None,
    }
    return found | {"verdict": _verdict(found["lag"], "picture" if data.has_frames else "state")}


def _verdict(lag: int | None, seen: str) -> str:
    if lag is None:
        return (
            f"No one lag explains the changes in the {seen} clearly, so the pairing is not judged."
        )
    if not lag:
        return f"The actions are in step with the {seen}."
    frames = f"{abs(lag)} frame{'s' * (abs(lag) > 1)}"
    if lag > 0:
        return f"The log is {frames} late: the {seen} changes before the action that causes it."
    return f"The {seen} answers {frames} after an action: the log is early, or the game is slow."


def _lagged(data: Data, episode: Episode, start: int, stop: int) -> np.ndarray:
    """(lags, steps - 1, features): how the action of the first view's agent changes, or NaN."""
    stride, space = episode.stride, data.schema["action_space"]
    first, last = max(start + LAGS[0], 0), min(stop + LAGS[-1], episode.frame_count - 1)
    taken = episode.action_array(first * stride, last * stride)[:, episode.slots[0]]
    columns = [
        np.where(np.isnan(values), values, values == np.arange(count))
        if (count := space[name]) and count <= MOST_VALUES
        else values
        for name, values in zip(
            episode.action_columns[:MOST_COLUMNS], taken.T[..., None], strict=False
        )
    ]
    coded = np.concatenate(columns, axis=1).reshape(last - first, stride, -1).mean(axis=1)
    margins = first - start - LAGS[0], stop + LAGS[-1] - last
    changes = np.diff(np.pad(coded, (margins, (0, 0)), constant_values=np.nan), axis=0)
    return np.stack([changes[n : n + stop - start - 1] for n in range(len(LAGS))])


def _motion(data: Data, episode: Episode, start: int, stop: int) -> np.ndarray:
    """(steps, features): in each cell of a grid, optical flow and how much the colours change."""
    if not episode.has_frames:
        return np.diff(_states(data, episode, start, stop), axis=0)
    frames = (episode.frames(0, at, min(at + 16, stop + 1)) for at in range(start, stop + 1, 16))
    small = np.concatenate([resize_if_needed(x, (SIDE, SIDE)) for x in frames]).astype(np.float32)

    def pooled(values: np.ndarray) -> np.ndarray:
        cells = values.reshape(len(values), GRID, SIDE // GRID, GRID, SIDE // GRID, 3).sum((2, 4))
        return np.hstack([cells.sum(3).reshape(len(values), -1), cells.sum((1, 2))])

    change = np.diff(small, axis=0)
    parts = [np.cbrt(pooled(change)), np.cbrt(pooled(np.abs(change)))]
    for blur in BLURS:
        smooth = ndimage.gaussian_filter(small, (0, blur, blur, 0))
        change = np.diff(smooth, axis=0)
        for slope in np.gradient(smooth[1:] + smooth[:-1], axis=(1, 2)):
            parts.append(pooled(slope * change) / (pooled(slope**2) + 1))
    return np.hstack(parts)


def _states(data: Data, episode: Episode, start: int, stop: int) -> np.ndarray:
    """The numbers in the state of the first view's agent, at each frame."""
    names = [name for name, kind in data.state_columns.items() if kind not in ("string", "null")]
    table = episode.table("states", None, start * episode.stride, stop * episode.stride + 1)
    ticks, own = table["tick"].to_numpy(), table["slot"].to_numpy() == episode.slots[0]
    rows, own = (
        np.zeros((stop - start + 1, len(names[:MOST_COLUMNS]) + 1)),
        own & (ticks % episode.stride == 0),
    )
    for column, name in enumerate(names[:MOST_COLUMNS]):
        if name in table.column_names and str(table[name].type) != "string":
            rows[ticks[own] // episode.stride - start, column] = table[name].to_numpy()[own]
    return np.nan_to_num(rows, posinf=0, neginf=0)


def _explained(features: np.ndarray, targets: np.ndarray, only_changes: bool) -> np.ndarray:
    """(folds, lags): R² on held-out steps. An action that shows in no picture counts as 0."""
    usual = np.quantile(np.abs(features), 0.95, axis=0)  # A cut or a flash must not set the scale.
    features = features.clip(-(bound := np.where(usual > 0, usual, np.inf)), bound)
    features = features / (features.std(axis=0) + 1e-9)
    targets = np.nan_to_num(targets)
    # A continuous column weighs as much as a value that is chosen as often as it changes.
    sizes = np.sqrt(
        np.square(targets).sum((0, 1)) / np.maximum(np.count_nonzero(targets, (0, 1)), 1)
    )
    targets, gains = targets / np.where(sizes > 0, sizes, 1), []
    changed = features * (targets.any(axis=2, keepdims=True) | (not only_changes))
    for test in np.array_split(np.arange(len(features)), FOLDS):
        inputs, wanted = np.delete(changed, test, axis=1), targets[:, test]
        gram = inputs.mT @ inputs
        scale = (1 + np.trace(gram, axis1=1, axis2=2) / gram.shape[1])[:, None, None]
        ridges = np.multiply.outer(RIDGES, scale * np.eye(gram.shape[1]))
        weights = np.linalg.solve(gram + ridges, inputs.mT @ np.delete(targets, test, axis=1))
        gains.append((wanted**2 - (changed[:, test] @ weights - wanted) ** 2).sum(axis=2))
    totals = np.sum(gains, axis=0)
    chosen = np.take_along_axis(np.array(gains), totals.argmax(axis=0)[None, None], axis=1)[:, 0]
    useful = chosen * (totals.max(axis=0) > 0)
    return FOLDS * useful.sum(axis=2) / np.maximum(np.square(targets).sum((1, 2)), 1e-12)
