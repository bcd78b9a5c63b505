"""Held-out rows that say which fit is better, by its predicted outcomes or by its lists."""
