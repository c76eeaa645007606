"""Fine-tunes the upper layers of Whisper's encoder as a phoneme recogniser."""
