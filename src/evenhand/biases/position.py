"""Position: lower slots get fewer clicks, whatever is in them."""

import numpy as np

from evenhand.biases.finding import Finding, Question
from evenhand.data.log import Log
from evenhand.evaluation.intervals import Interval
from evenhand.propensity import position_curve

QUESTION = Question("position", "evenhand fit LOG --method position --out model")
NEGLIGIBLE = 0.1


def position(log: Log) -> Finding:
    if log.slots is None or log.feedback != "impressions":
        return QUESTION.unknown(
            "The log has no clicks by position.", "Impressions with the slot in which each was shown."
        )
    curve = position_curve(log)
    if curve.why_unknown:
        why, _, cure = curve.why_unknown.partition(". ")
        return QUESTION.unknown(f"{why}.", cure)
    weight = np.bincount(np.asarray(log.sample.position), minlength=len(curve.slots)) * ~np.isnan(curve.seen)
    lost = (
        1 - float(np.average(np.nan_to_num(end[1:]), weights=weight[1:]))
        for end in (curve.seen, curve.high, curve.low)
    )
    size = Interval(*lost)
    return QUESTION.measured(
        "the share of clicks lost below the top slot",
        size,
        NEGLIGIBLE,
        found=f"Below the top slot, the same item gets {size.value:.0%} fewer clicks from the same user.",
        absent="An item gets about as many clicks in one slot as in another.",
        rows=len(log),
    )
