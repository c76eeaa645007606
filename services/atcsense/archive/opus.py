"""Encodes a transmission's audio as an Ogg Opus file."""

import io

import av
import numpy as np

from atcsense.audio.features import SAMPLE_RATE

MEDIA_TYPE = "audio/ogg; codecs=opus"

# `compression_level` is the encoder's complexity. The default, 10, takes three times the CPU time for the same size.
_ENCODER_OPTIONS = {"b": "16000", "application": "voip", "compression_level": "0", "frame_duration": "60"}
_BYTES_PER_SAMPLE = 2


def encode_opus(audio: bytes) -> bytes:
    """Return an Ogg Opus file of `audio`, which has at least one sample in the format of `Transmission.audio`."""
    samples = np.frombuffer(audio, "<i2", count=len(audio) // _BYTES_PER_SAMPLE)
    frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), format="s16", layout="mono")
    frame.sample_rate = SAMPLE_RATE
    frame.pts = 0
    output = io.BytesIO()
    # Without `bitexact`, the Ogg serial number is random, and equal audio would have different checksums.
    with av.open(output, "w", format="ogg", container_options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("libopus", rate=SAMPLE_RATE, layout="mono", options=_ENCODER_OPTIONS)
        container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return output.getvalue()


def has_samples(audio: bytes) -> bool:
    """Return whether `audio` contains a whole sample."""
    return len(audio) >= _BYTES_PER_SAMPLE
