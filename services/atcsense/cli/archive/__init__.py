"""The commands that read or fill an archive: `search`, `export` and `transcribe --store`."""
