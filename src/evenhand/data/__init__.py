"""Logs and their side tables. Files are read and checked here, once."""
