"""Landings and takeoffs at airfields where pilots announce themselves."""
