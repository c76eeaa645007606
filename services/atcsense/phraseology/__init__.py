"""Converts the callsigns, numbers and values of air traffic radio between their written and spoken forms."""
