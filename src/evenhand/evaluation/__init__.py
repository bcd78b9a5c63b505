"""What a model or a policy is really worth, with intervals."""

from evenhand.evaluation import estimators, metrics

__all__ = ["estimators", "metrics"]
