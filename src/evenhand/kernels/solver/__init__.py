"""The risk that every factor method minimises, and its solver."""
