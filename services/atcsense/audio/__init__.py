"""Decodes files and sample streams, segments them into transmissions, and extracts features."""
