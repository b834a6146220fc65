class MovosError(Exception):
    """A failure that the user can fix. The message names the cause and the fix, and commands print it alone."""


class BrokenInputError(MovosError):
    """An input cannot be read, or not to its end. The results for the frames before that are good, and are kept."""


def printable(text: object) -> str:
    """Spells out control characters, which a file's name may hold and a terminal would obey."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
