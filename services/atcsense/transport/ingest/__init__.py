"""Receives a site's radio audio and flight feeds, spools them to disk, and forwards them to Kafka or a gateway."""
