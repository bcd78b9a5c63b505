"""Matrix factorisation: a file for each method, all on the one solver."""
