"""A method, the model that it makes, and the lists that a model gives."""
