"""A `layers` run's pixels in little room: vector quantisation, and then LZMA."""

import lzma

import numpy as np

from agora.base.errors import AgoraError
from agora.models.layers.passes import CHANNELS, OPACITY, STARTS

Weights = dict[str, np.ndarray]
CODES, SAMPLE, ROUNDS = 256, 200_000, 12


def packed(weights: Weights) -> Weights:
    from scipy.cluster.vq import kmeans2, vq

    pixels = weights["pixels"] * (weights["pixels"][:, OPACITY, None] > 0)
    random = np.random.default_rng(0)
    some = pixels[random.integers(len(pixels), size=SAMPLE)].astype(np.float32)
    codebook = kmeans2(some, CODES, ROUNDS, minit="++", rng=random)[0].round()
    codes = vq(pixels.astype(np.float32), codebook)[0].astype(np.uint8)
    data = lzma.compress(weights["spans"].T.astype("<i2").tobytes() + codes.tobytes())
    return {
        "packed": np.frombuffer(data, np.uint8),
        "codebook": codebook.astype(np.uint8),
        "gains": weights["gains"],
    }


def unpacked(weights: Weights, rows: int) -> Weights:
    """As `export` gives them, whether or not they were packed. `rows` are those of all sprites."""
    if "packed" not in weights:
        return weights
    try:
        data = lzma.LZMADecompressor().decompress(weights["packed"].data, 4 * rows + STARTS[-1])
        spans = np.frombuffer(data, "<i2", 2 * rows).reshape(2, rows).T.astype(np.int32, "C")
        pixels = weights["codebook"].reshape(-1, CHANNELS)[np.frombuffer(data, "u1")[4 * rows :]]
        return {"spans": spans, "pixels": pixels, "gains": weights["gains"]}
    except (lzma.LZMAError, LookupError, ValueError) as error:
        raise AgoraError(f"these packed weights do not unpack: {error}") from None
