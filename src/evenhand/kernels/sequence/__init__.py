"""The inner loops of the sequence model: its training, and its scores and lists."""
