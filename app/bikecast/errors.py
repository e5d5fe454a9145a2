"""Every error that bikecast raises on purpose. Each message is written for the user."""


class BikecastError(Exception):
    """`field` names the request field or option at fault, if there is one."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class InvalidInputError(BikecastError):
    """A file, option or request cannot be used as it is."""


class TooLargeError(InvalidInputError):
    """The input is past a stated limit."""


class NotFoundError(BikecastError):
    """No such model, version or event."""


class DamagedVersionError(BikecastError):
    """A stored version is incomplete, altered, or of a newer format."""


class UnavailableError(BikecastError):
    """Something that bikecast depends on cannot answer now: the database, a feed, the disk."""
