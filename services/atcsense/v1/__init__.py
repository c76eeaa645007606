"""Code generated from protos/atcsense/v1 by `make protos`."""
