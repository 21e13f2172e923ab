"""Where the tokens and the money went."""

from elbowroom.spend.report import cost_report
from elbowroom.spend.selection import GROUPS, SOURCES

__all__ = ["GROUPS", "SOURCES", "cost_report"]
