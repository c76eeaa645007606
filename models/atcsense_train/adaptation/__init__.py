"""Adapts a bundle to a site's recordings."""
