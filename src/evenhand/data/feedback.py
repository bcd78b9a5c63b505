"""The three kinds of feedback, and the plain facts about each. A log's own is `schema.kind`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FeedbackKind:
    outcomes: str  # what a model of it predicts, in words
    counted: str  # what an item's popularity counts, in words
    pointwise_metric: str  # what `fit` chooses by, where it compares predicted outcomes
    reported_metrics: tuple[str, ...]  # what `evaluate` reports unless it is told otherwise


RATINGS = FeedbackKind(
    outcomes="ratings",
    counted="ratings",
    pointwise_metric="mse",
    reported_metrics=("mae", "mse", "auc", "ndcg@5"),
)
IMPRESSIONS = FeedbackKind(
    outcomes="clicks",
    counted="clicks",
    pointwise_metric="log_loss",
    reported_metrics=("log_loss", "calibration", "auc", "user_auc", "ndcg@5"),
)
POSITIVES = FeedbackKind(
    outcomes="clicks",  # only a random sample that has negatives gives them an outcome
    counted="positives",
    pointwise_metric="auc",  # their scores are no chances, so only their order can be judged
    reported_metrics=("precision@10", "recall@10", "ndcg@10"),
)
KINDS = {"ratings": RATINGS, "impressions": IMPRESSIONS, "positives": POSITIVES}
