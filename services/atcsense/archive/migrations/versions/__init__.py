"""One module for each revision of the schema. A released module never changes."""
