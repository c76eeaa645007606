"""The `atcsense` command."""
