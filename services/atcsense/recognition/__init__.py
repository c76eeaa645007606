"""Speech recognition: the acoustic model, the lexicon, the language models and the search that combines them."""
