"""Numbers with their nouns, as reports and tools print them."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
