"""Kafka: the topics, the publisher, the worker, and the consumers that restore the correction and follow stages."""
