"""Methods that are made of others."""
