"""The grammar that generates labelled radio text. Importable without the `train` extra."""
