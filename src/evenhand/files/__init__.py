"""What every writer must respect: who may read a file, and which files belong to a model."""
