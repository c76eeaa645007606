"""Converts acoustic features between arrays and protobuf messages."""

import numpy as np

from atcsense.core.types import Floats
from atcsense.errors import InputError
from atcsense.v1.stages_pb2 import Features

WIRE_DTYPE = np.dtype("<f4")
"""The type of samples and feature values in stage requests: little-endian float32."""


def encode_features(frames: Floats) -> Features:
    """Return the message for `frames`, an array of shape (frames, bands)."""
    return Features(bands=frames.shape[1], values=frames.astype(WIRE_DTYPE, copy=False).tobytes())


def decode_features(features: Features) -> Floats:
    """Return `features` as an array of shape (frames, bands). Raises InputError for an empty or partial frame."""
    frame_bytes = WIRE_DTYPE.itemsize * features.bands
    if not (frame_bytes and features.values) or len(features.values) % frame_bytes:
        raise InputError("the features are not a whole number of frames")
    return np.frombuffer(features.values, WIRE_DTYPE).reshape(-1, features.bands)
