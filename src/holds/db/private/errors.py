"""The one way in which starting a private server fails."""


class SetupError(Exception):
    """A server could not be started. The message is one line, and says what to do."""
