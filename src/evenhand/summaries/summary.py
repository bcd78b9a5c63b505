"""Three sentences and one next step."""

from dataclasses import dataclass
from typing import Any

from evenhand.evaluation.claims import Claim


@dataclass(frozen=True)
class Summary:
    finding: str  # what was found or chosen
    size: str  # how much it matters
    trust: str  # how far to trust it
    advice: str = ""  # why to run the command
    command: str = ""
    claims: tuple[Claim, ...] = ()  # the comparisons behind the sentences

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"claims": [claim.to_dict() for claim in self.claims]}

    def __str__(self) -> str:
        opening = f"{self.finding} {self.size} {self.trust}"
        return f"{opening}\n\n{self.advice}\nNext: {self.command}" if self.command else opening
