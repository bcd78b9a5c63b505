"""The risk, its one solver, and top-k: arrays in, arrays out."""
