"""The next item, from the order of a user's latest picks."""
