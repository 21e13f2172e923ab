"""The errors that Elbowroom raises on purpose. Each message names its cause."""


class ElbowroomError(Exception):
    """The base of every error below."""


class BadInput(ElbowroomError, ValueError):
    """An argument, file or setting cannot be used."""


class InvalidRequest(BadInput):
    """The value is not a request in a known wire format, or is past a stated limit."""


class BudgetError(ElbowroomError):
    """The request cannot be made to fit, because the part that must stay is too large."""


class Unfoldable(BudgetError):
    """The provider is in the middle of something, such as a program, that needs more than the budget."""


class StoreError(ElbowroomError):
    """The archive is full, locked, damaged, unreachable or from a newer version."""


class Excluded(StoreError):
    """The user keeps this work out of the archive. With no original kept, nothing may be cut."""


class UnknownReference(ElbowroomError, LookupError):
    """Nothing is stored under this reference."""


class Forgotten(UnknownReference):
    """The owner deleted this original, so asking again will not help."""
