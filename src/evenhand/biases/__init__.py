"""A file for each bias: how large it is in a log, as far as the log can show."""
