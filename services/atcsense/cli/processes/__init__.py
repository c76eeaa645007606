"""Assembles and runs the long-running commands, one module per process type."""
