"""Trains and compares classifiers of landing and takeoff calls."""
