"""Compare methods on a log, and choose among them."""
