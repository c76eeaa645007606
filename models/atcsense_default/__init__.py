"""The trained parts of the shipped model bundle, in `bundle/`."""
