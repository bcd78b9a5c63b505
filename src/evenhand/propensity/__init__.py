"""Why a row was seen: its chance of being in the log."""

from evenhand.propensity.choice import PropensityChoice, propensities
from evenhand.propensity.position import Curve, position_curve
from evenhand.propensity.weights import Evidence, Propensities, effective_size

__all__ = [
    "Curve",
    "Evidence",
    "Propensities",
    "PropensityChoice",
    "effective_size",
    "position_curve",
    "propensities",
]
