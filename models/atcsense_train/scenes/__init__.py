"""Synthesises radio recordings in held-out voices, for evaluation and for the demo."""
