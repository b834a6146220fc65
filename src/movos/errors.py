class MovosError(Exception):
    """A failure that the user can fix. The message names the cause and the fix, and commands print it alone."""
