"""Derives clearances, readback alerts and airfield operations from a site's events."""
