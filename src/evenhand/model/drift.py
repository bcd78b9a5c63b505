"""What an update found, and whether the model's settings should be chosen afresh."""

from pydantic import BaseModel

from evenhand.errors import counted

MOST_GROWTH = 0.5  # of the rows, since the settings were chosen
MOST_NEW_ITEMS = 0.25  # of a batch's rows
MOST_SHIFT = 0.25  # of the level, in deviations of the outcome; for clicks, as a share of their rate
MOST_RISE = 0.2  # of the error
LEAST_ROWS = 200  # a smaller batch says too little


class Drift(BaseModel, frozen=True):
    rows: int  # that were new
    repeats: int  # that the model had already
    total_rows: int = 0  # of their kind, that it now holds
    refitted: bool = False  # whether it was fitted again from scratch, rather than moved in place
    new_users: float = 0.0  # the share of the rows whose user it had not met
    new_items: float = 0.0
    level: float | None = None  # the mean outcome of the new rows
    level_before: float | None = None
    shift: float = 0.0  # between those, less two standard errors
    metric: str | None = None
    error: float | None = None  # on the new rows, before learning them
    first_errors: dict[str, float] = {}  # by metric, the same on the first batch that was large enough
    growth: float = 0.0
    random_rows: int = 0  # that joined the random sample
    has_unused_sample: bool = False  # whether the settings were chosen without one, and make no use of it

    @property
    def reasons(self) -> list[str]:
        """Why a full fit is due. Empty if it is not."""
        is_telling, error, first = (
            self.rows >= LEAST_ROWS,
            self.error or 0,
            self.first_errors.get(self.metric or "", float("inf")),
        )
        reasons = {
            f"the log has grown by {self.growth:.0%} since the settings were chosen": self.growth
            > MOST_GROWTH,
            "its settings make no use of the random sample": self.has_unused_sample,
            "many of the new rows are of new items": is_telling and self.new_items > MOST_NEW_ITEMS,
            "the level of the outcome has moved": is_telling and self.shift > MOST_SHIFT,
            f"the error has risen from {first:.3g}": is_telling and error > (1 + MOST_RISE) * first,
        }
        return [reason for reason, holds in reasons.items() if holds]

    @property
    def full_fit_due(self) -> bool:
        return bool(self.reasons)

    def __str__(self) -> str:
        if self.rows:
            sentences = self._rows_in_words()
        elif self.repeats:
            sentences = [f"The model already had all of the {counted(self.repeats, 'row')}, or later ones."]
        else:
            sentences = ["There were no new rows."]
        if self.rows and self.total_rows:
            sentences.append(f"The model now holds {self.total_rows:,} such rows.")
        if self.random_rows:
            sentences.append(f"Added {counted(self.random_rows, 'row')} to the random sample.")
        if self.reasons:
            sentences.append(f"A full fit is due: {'; '.join(self.reasons)}.")
        elif self.rows:
            sentences.append("No full fit is due.")
        return " ".join(sentences)

    def _rows_in_words(self) -> list[str]:
        passed_over = f", and passed over {self.repeats:,} that the model had" if self.repeats else ""
        sentences = [
            f"Added or changed {counted(self.rows, 'row')}{passed_over}.",
            f"{self.new_users:.0%} are of new users, and {self.new_items:.0%} of new items.",
        ]
        if self.level is not None:
            before = "" if self.level_before is None else f", against {self.level_before:.3g} before"
            sentences.append(f"Their mean outcome is {self.level:.3g}{before}.")
        if self.error is not None:
            sentences.append(
                f"Before learning them, the model's error on them was {self.error:.3g} ({self.metric})."
            )
        return sentences
