"""The social graph as numbers: node2vec, and what friends have in common."""
