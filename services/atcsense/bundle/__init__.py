"""Model bundles: their format, how they are located and built, and how their networks run."""
