"""The HTTP service. Only `store` works without the serve extra."""
