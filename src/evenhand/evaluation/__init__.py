"""What a model or a policy is really worth, with intervals."""
