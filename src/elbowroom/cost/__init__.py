"""Where the tokens and the money went."""

from elbowroom.cost.report import cost_report
from elbowroom.cost.selection import GROUPS, SOURCES

__all__ = ["GROUPS", "SOURCES", "cost_report"]
