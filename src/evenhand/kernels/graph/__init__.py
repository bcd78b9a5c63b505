"""node2vec: walks on a graph, and skip-gram over them."""
