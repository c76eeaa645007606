"""Transports: gRPC, Triton, Kafka and radio ingest. They contain no pipeline logic."""
