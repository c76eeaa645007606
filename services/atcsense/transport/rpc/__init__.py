"""The gRPC servers and their clients."""
