"""The exceptions that callers see."""


class DeriveError(Exception):
    """Input was refused; the message names the cause."""


class FlatError(DeriveError):
    """The activation's slope is zero wherever it exists, as a step's is."""


class CheckError(DeriveError):
    """Emitted code failed its check, so it was not written."""
