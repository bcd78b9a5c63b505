from typing import ClassVar

from evenhand.data.log import Log
from evenhand.errors import InputError
from evenhand.methods.neural.method import ClickMethod


class PAL(ClickMethod):
    """Train seen(position) · pCTR on the clicks, and serve pCTR alone (Guo et al. 2019)."""

    name: ClassVar[str] = "pal"

    def check(self, log: Log) -> None:
        super().check(log)
        if log.rows.position is None:
            raise InputError(
                "pal needs each row's position. Name it with --column position=NAME, or use deepfm."
            )

    def models_position(self, log: Log) -> bool:
        return True
