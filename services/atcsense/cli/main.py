"""The program's entry point, which reports each expected error as one line on standard error."""

import errno
import io
import logging
import os
import sys
from contextlib import suppress

from atcsense.errors import AtcsenseError

_INTERRUPTED_EXIT_STATUS = 130  # the status that Typer uses for Ctrl-C during a command
_OUT_OF_SPACE_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
    _configure_logging()
    try:
        _run_command()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED_EXIT_STATUS)


def _configure_logging() -> None:
    logging.basicConfig(format="atcsense: %(message)s")
    logging.getLogger("atcsense").setLevel(logging.INFO if sys.stderr.isatty() else logging.WARNING)
    # These libraries log every retry, and gRPC's lines are not JSON. Their failures are also raised as exceptions.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")


def _run_command() -> None:
    # These imports are slow, so they run where `main` handles Ctrl-C.
    from atcsense.cli.app import app
    from atcsense.cli.terminal import print_error

    try:
        app()
    except AtcsenseError as error:
        print_error(error)
        sys.exit(1)
    except OSError as error:
        if error.filename is None and error.errno not in _OUT_OF_SPACE_ERRNOS:
            raise
        print_error(f"{error.filename or 'cannot write the output'}: {error.strerror}")
        with suppress(OSError):  # otherwise Python would flush it again at exit, and print a second error
            sys.stdout.close()
        sys.exit(1)
