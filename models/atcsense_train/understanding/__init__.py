"""Trains the joint intent and slot tagger, and the baselines that it is compared with."""
