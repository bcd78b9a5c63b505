"""The numerical core: the solver, top-k and node2vec."""
