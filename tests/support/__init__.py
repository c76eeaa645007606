"""Shared test helpers: real servers, traffic and recordings."""
