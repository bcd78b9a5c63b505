"""Fair lists for groups, from anybody's scores. Each member keeps their own; none are merged."""

from evenhand.group.assessment import assess
from evenhand.group.ledger import Ledger
from evenhand.group.planning import plan, plan_many
from evenhand.group.plans import Plan
from evenhand.group.promise import broken_promises
from evenhand.group.rules import RULES

__all__ = ["RULES", "Ledger", "Plan", "assess", "broken_promises", "plan", "plan_many"]
