"""The entry point of `python -m atcsense`."""

from atcsense.cli.main import main

main()
