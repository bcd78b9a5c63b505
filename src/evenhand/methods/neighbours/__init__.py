"""Models of what people pick, from sparse item-item weights and from popularity."""
