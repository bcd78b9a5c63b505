"""Click models: a method is a head and a loss on a shared backbone."""
