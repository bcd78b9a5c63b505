from typing import Any, ClassVar

from pydantic import Field

from evenhand.data.log import BaseLog
from evenhand.methods.neural.method import ClickMethod, is_worth_a_network
from evenhand.model.prepared import PreparedLog
from evenhand.model.registry import register


@register
class OrDA(ClickMethod):
    """Split a click's logit into the user's habit H and their interest I, and serve I: do(H = 0).

    H depends on the user alone, so it reorders nobody's list. It matters when scores are compared
    across users. Orthogonality leaves a per-user offset in I, which `centre` removes, on the
    assumption that a user's overall keenness is habit. See `Model.habits`. (arXiv 2607.13420)
    """

    priority: ClassVar[int] = 95

    centre: bool = Field(
        default=True, description="Treat each user's overall keenness as habit, and remove it."
    )
    gates: bool = Field(default=True, description="Gate the user's embeddings into each tower.")
    alpha: float = Field(default=0.5, ge=0, description="The weight of the habit tower's own loss.")
    beta: float = Field(default=0.1, ge=0, description="The weight of orthogonality.")
    position: bool = Field(default=True, description="Remove position bias too, as PAL does.")

    @classmethod
    def suits(cls, data: PreparedLog) -> bool:
        return is_worth_a_network(data) and data.log.schema.has_users

    def head(self, log: BaseLog) -> dict[str, Any]:
        return {"network": "disentangled", "gates": self.gates, "alpha": self.alpha, "beta": self.beta}

    def models_position(self) -> bool:
        return self.position
