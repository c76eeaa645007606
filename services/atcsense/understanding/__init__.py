"""Language understanding: extracts the speaker's role, the callsign and typed instructions from words."""
