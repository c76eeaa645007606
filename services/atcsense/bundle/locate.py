"""Locates the bundle to run, and its built copy in the cache."""

import os
from importlib.resources import files
from pathlib import Path

from platformdirs import user_cache_path

from atcsense.bundle.manifest import AcousticGraph, Bundle


def get_cache_directory() -> Path:
    """Return ATCSENSE_CACHE, or else the user's cache directory for atcsense."""
    return Path(os.environ.get("ATCSENSE_CACHE") or user_cache_path("atcsense"))


def resolve_bundle_directory(directory: Path | str | None = None) -> Path:
    """Return `directory`, or else ATCSENSE_MODEL, or else the shipped bundle's directory."""
    return Path(directory or os.environ.get("ATCSENSE_MODEL") or get_shipped_bundle_directory())


def get_shipped_bundle_directory() -> Path:
    """Return the directory of the bundle that is installed with the package."""
    return Path(str(files("atcsense_default") / "bundle"))


def open_bundle(directory: Path | str | None = None) -> Bundle:
    """Return the bundle in `resolve_bundle_directory(directory)`. Raises ModelError if it is missing or invalid."""
    return Bundle.open(resolve_bundle_directory(directory))


def ensure_built(bundle: Bundle) -> Bundle:
    """Return `bundle` if it has a complete acoustic graph, or else its built copy in the cache.

    The copy is built on first use. Raises ModelError if the build fails.
    """
    if isinstance(bundle.manifest.slots.am, AcousticGraph):
        return bundle
    built_directory = get_cache_directory() / "bundles" / bundle.digest
    if built_directory.exists():
        return Bundle.open(built_directory)
    # A top-level import would load onnx and the hub's client at every start.
    from atcsense.bundle.build import build_bundle_once

    return build_bundle_once(bundle, built_directory)
