from evenhand.errors import InputError
from evenhand.methods.neural.method import ClickMethod, is_worth_a_network
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register


@register
class PAL(ClickMethod):
    """Train seen(position) · pCTR on the clicks, and serve pCTR alone (Guo et al. 2019)."""

    @classmethod
    def suits(cls, data: PreparedLog) -> bool:
        return is_worth_a_network(data) and bool(data.examination_by_slot)

    def check(self, data: PreparedLog) -> None:
        super().check(data)
        if not data.log.schema.has_slots:
            raise InputError(
                "pal needs each row's position. Name it with --column position=NAME, or use deepfm."
            )

    def models_position(self) -> bool:
        return True
