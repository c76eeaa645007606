"""Builds the lexicon and the word language model (LM)."""
