"""Parsers for the supported surveillance and flight data formats, one module per format."""
