"""Training speech: its text, pronunciation, voices and radio channel."""
