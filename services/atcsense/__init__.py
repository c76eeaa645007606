"""Real-time understanding of air traffic radio. Use Engine in process, or Client with a server."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from atcsense.errors import AtcsenseError, InputError, ModelError, UnavailableError

# ONNX Runtime and huggingface_hub read these variables at import. Child processes inherit them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from atcsense.audio.files import RawFormat
    from atcsense.core.json_lines import to_json
    from atcsense.follow.follower import Follower
    from atcsense.pipeline.engine import Engine
    from atcsense.transport.rpc.client import Client
    from atcsense.transport.rpc.security import Credentials

__all__ = [
    "AtcsenseError",
    "Client",
    "Credentials",
    "Engine",
    "Follower",
    "InputError",
    "ModelError",
    "RawFormat",
    "UnavailableError",
    "to_json",
]

_LAZY_EXPORT_MODULES = {
    "Client": "transport.rpc.client",
    "Credentials": "transport.rpc.security",
    "Engine": "pipeline.engine",
    "Follower": "follow.follower",
    "RawFormat": "audio.files",
    "to_json": "core.json_lines",
}


def __getattr__(name: str) -> object:
    """Import an exported name on first use, because gRPC and ONNX Runtime are slow to import."""
    if name in _LAZY_EXPORT_MODULES:
        return getattr(import_module(f"atcsense.{_LAZY_EXPORT_MODULES[name]}"), name)
    raise AttributeError(f"module 'atcsense' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_EXPORT_MODULES})
