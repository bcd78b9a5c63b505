"""Compare any methods on a log, and choose among them."""
