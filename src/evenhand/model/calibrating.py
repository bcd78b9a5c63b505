"""A scorer, set right by the random sample."""

from evenhand.model.prepared import PreparedLog
from evenhand.model.stored_histories import LogQueries
from evenhand.scoring import calibration
from evenhand.scoring.batch import BatchScorer
from evenhand.scoring.combined import combine


def calibrated(scorer: BatchScorer, data: PreparedLog) -> BatchScorer:
    """The scorer, with its scores mapped to the outcomes of the random sample. No list changes."""
    log, sample = data.log, data.log.random
    if sample is None or log.sample_has_only_positives:
        return scorer
    raw = scorer.raw(LogQueries(log).of(sample.user, sample.context), sample.item)
    link = calibration.calibrated(raw, sample.outcome / data.examination(sample), log.scale)
    return combine([scorer], [1.0], link, scorer.details)
