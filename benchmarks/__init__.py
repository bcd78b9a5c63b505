"""Evenhand beside its peers, and the experiments behind every figure in the docs."""
