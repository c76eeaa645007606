"""The pipeline from a transmission to an event, input validation, and the in-process Engine."""
