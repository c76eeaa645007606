"""Runs `atcsense` with a constant clock, so that the silence timeout and the initial burst timeout never expire.

On a busy machine, a test that stalls for two seconds would otherwise have its transmission split in two.
"""

import os
import time
from types import SimpleNamespace
from unittest.mock import patch

from atcsense.cli.main import main

if __name__ == "__main__":
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # `main` sets this too late: the patches import gRPC
    stopped_time = SimpleNamespace(**vars(time) | {"monotonic": lambda: 0.0})
    for module in ("serving.stream_reader", "transport.ingest.chunks", "transport.ingest.http"):
        patch(f"atcsense.{module}.time", stopped_time).start()
    main()
