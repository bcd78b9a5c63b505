"""Why a row was seen: its chance of being in the log."""

from evenhand.propensity.choice import PropensityChoice, propensities
from evenhand.propensity.weights import Evidence, Propensities, effective_size

__all__ = ["Evidence", "Propensities", "PropensityChoice", "effective_size", "propensities"]
