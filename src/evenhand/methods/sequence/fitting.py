"""The fit of the sequence model: embeddings and counts, and then the weight of each signal."""

from __future__ import annotations

from typing import Any

import numpy as np

from evenhand.arrays import sums_by
from evenhand.kernels.sequence.scoring import SIGNALS
from evenhand.methods.sequence.counts import Counts
from evenhand.methods.sequence.embeddings import Embeddings, Trainer
from evenhand.methods.sequence.examples import Examples
from evenhand.methods.sequence.features import FromFeatures
from evenhand.methods.sequence.logits import Logits
from evenhand.methods.sequence.mixing import fitted_weights
from evenhand.methods.sequence.scorer import LATE_EPOCHS, LATE_RATE, SequenceScorer, references_of
from evenhand.model.prepared import PreparedLog
from evenhand.scoring.link import Link

RATE = 1.5
MOST_ITEMS_IF_WIDE = 30_000  # a larger catalogue gets narrower vectors, which keeps its lists quick


def _usual_epochs(picks: int) -> int:
    """Chosen on inner splits, where 6 suit 150,000 picks and 4 suit 700,000."""
    return int(np.clip(round(6 * (max(picks, 1) / 150_000) ** -0.25), 2, 10))


def fitted(data: PreparedLog, settings: Any) -> SequenceScorer:
    """`settings` is the `Sequence` that is being fitted."""
    log = data.log
    items = len(log.items)
    examples = Examples.of(data)
    picks = sums_by(examples.histories.items, examples.histories.outcomes, items)
    factors = settings.factors or (128 if items <= MOST_ITEMS_IF_WIDE else 64)
    epochs = settings.epochs or _usual_epochs(len(examples.histories.items))
    embeddings = Embeddings.drawn(items, factors, settings.steps, settings.temperature, settings.seed)
    embeddings.vectors[picks == 0] = 0

    # The signals are weighed on examples that they have not seen. Those are learned afterwards.
    is_held = examples.held_out(settings.seed)
    held = examples.places(is_held)
    trainer = Trainer(embeddings, examples, picks, settings.negatives, settings.seed)
    trainer.run(examples.places(~is_held), epochs, RATE)
    counts = Counts.of(examples.without(is_held), items)
    weights = fitted_weights(embeddings, counts, examples, held, may_repeat=not log.schema.has_ratings)
    trainer.run(held, LATE_EPOCHS, LATE_RATE, moves_steps=False)
    del trainer, counts
    counts = Counts.of(examples.histories, items)

    from_features = None
    if settings.features and log.item_profiles is not None:
        from_features = FromFeatures.fit(log.item_profiles, embeddings.vectors, picks > 0)
        unpicked = np.flatnonzero(picks == 0)
        if from_features is not None:
            embeddings.vectors[unpicked] = from_features.vectors(
                log.item_profiles.frame[unpicked], len(unpicked)
            )
    references = references_of(Logits(embeddings, counts, weights), settings.seed)
    signals = {signal: round(float(weight), 3) for signal, weight in zip(SIGNALS, weights, strict=True)}
    details = {"epochs": epochs, "signals": signals}
    link = Link.saturating(items)
    return SequenceScorer(embeddings, counts, weights, references, log.schema, link, from_features, details)
