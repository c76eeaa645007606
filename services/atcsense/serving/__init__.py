"""The transport-independent logic that a server adds to the pipeline."""
