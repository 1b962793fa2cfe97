"""The exceptions that callers see."""


class DeriveError(Exception):
    """Input was refused; the message names the cause."""


class CheckError(DeriveError):
    """Emitted code failed its check, so it was not written."""
