"""A bundle's networks on NVIDIA Triton."""
