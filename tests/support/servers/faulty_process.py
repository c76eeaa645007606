"""Runs `atcsense` with injected faults, and with short delays for recovery from them.

Feature extraction kills the process for audio of POISON_SAMPLE_COUNT samples, as an out-of-memory kill would. A live
feed's thread raises once the file named by FEED_FAULT_FILE exists.
"""

import os
import signal
from pathlib import Path

POISON_SAMPLE_COUNT = 12_345
RETRY_DELAYS = 0.1, 0.1


def inject_faults():
    """Patch the runtime in this process with the faults and the short delays."""
    from atcsense.flights.live import LiveFeed
    from atcsense.recognition.front_end import FrontEnd
    from atcsense.serving import isolation
    from atcsense.transport.kafka.cluster import Cluster

    original_extract = FrontEnd.extract
    original_process_chunk = LiveFeed._process_chunk
    original_connect = Cluster._connect

    def extract_or_crash(self, samples):
        if len(samples) == POISON_SAMPLE_COUNT:
            os.kill(os.getpid(), signal.SIGKILL)
        return original_extract(self, samples)

    def process_chunk_or_raise(self, data):
        if Path(os.environ["FEED_FAULT_FILE"]).exists():
            raise ZeroDivisionError
        return original_process_chunk(self, data)

    def connect_with_short_session(self, client_class, **options):
        if "session_timeout_ms" in options:
            options["session_timeout_ms"] = 4000
        return original_connect(self, client_class, **options)

    FrontEnd.extract = extract_or_crash
    LiveFeed._process_chunk = process_chunk_or_raise
    Cluster._connect = connect_with_short_session
    isolation.MAX_RETRY_DELAYS = RETRY_DELAYS


def start_faulty_process(directory, *arguments, **settings):
    """Return a Process whose feed fails once `directory`/feed-fault exists."""
    from support.servers.processes import AtcsenseProcess

    environment = {"FEED_FAULT_FILE": str(directory / "feed-fault")}
    return AtcsenseProcess([__file__], directory, arguments, settings, environment)


if __name__ == "__main__":
    from atcsense.cli.main import main

    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # `main` sets this too late: the patches import gRPC
    inject_faults()
    main()
