"""A `layers` run's sprites in little room, and with no loss: LZMA, and no colours where clear."""

import lzma

import numpy as np

from agora.base.errors import AgoraError
from agora.models.layers.passes import CHANNELS, OPACITY, STARTS

Weights = dict[str, np.ndarray]


def packed(weights: Weights) -> Weights:
    pixels = weights["pixels"] * (weights["pixels"][:, OPACITY, None] > 0)
    data = lzma.compress(weights["spans"].T.astype("<i2").tobytes() + pixels.tobytes())
    return {"packed": np.frombuffer(data, np.uint8), "gains": weights["gains"]}


def unpacked(weights: Weights, rows: int) -> Weights:
    """As `export` gives them, whether or not they were packed. `rows` are those of all sprites."""
    if "packed" not in weights:
        return weights
    try:
        most = 4 * rows + CHANNELS * STARTS[-1]
        data = bytearray(lzma.LZMADecompressor().decompress(weights["packed"].data, most))
        spans = np.frombuffer(data, "<i2", 2 * rows).reshape(2, rows).T.astype(np.int32, "C")
        pixels = np.frombuffer(data, np.uint8)[4 * rows :].reshape(-1, CHANNELS)
        return {"spans": spans, "pixels": pixels, "gains": weights["gains"]}
    except (lzma.LZMAError, LookupError, ValueError) as error:
        raise AgoraError(f"these packed weights do not unpack: {error}") from None
