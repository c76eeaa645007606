"""Type aliases for the arrays and units that stages exchange, and the conversion of protobuf times."""

import numpy as np
from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp
from numpy.typing import NDArray

Seconds = float
Floats = NDArray[np.float32]
Ints = NDArray[np.int32]

Samples = Floats
"""Mono audio, with full scale at 1."""

LogProbabilities = Floats
"""Shape (frames, phonemes). Column 0 is the CTC blank."""


def to_seconds(time: Timestamp | Duration) -> Seconds:
    """Return a duration in seconds, or a timestamp in seconds since the Unix epoch, truncated to milliseconds."""
    return time.ToMilliseconds() / 1000
