"""`atcsense loadtest`: plays real-time traffic on many frequencies, and measures latency, loss and resource usage."""
