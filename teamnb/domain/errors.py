"""Errors raised on purpose, split by who has to act."""

from teamnb.domain.secrets import redact


class TeamError(Exception):
    """Base of every error that teamnb raises on purpose."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*(redact(each) if isinstance(each, str) else each for each in arguments))


class InvalidError(TeamError, ValueError):
    """An argument, setting or value cannot be used. Nothing was changed."""


class NotFoundError(TeamError, LookupError):
    """A name or id refers to nothing."""


class NotAllowedError(TeamError):
    """The member may not do this."""


class ConflictError(TeamError):
    """The thing is not in a state that allows this."""


class LimitError(TeamError):
    """A limit from the settings was reached."""


class StoreError(TeamError):
    """The home folder or its database cannot be used."""


class DiskError(StoreError):
    """The store cannot be written for now, as when the disk is full. The same call may work later."""


class NetworkError(StoreError):
    """A hub elsewhere cannot be reached."""


class SetupError(TeamError):
    """Something on this machine is missing: a package, a key or a model file."""


class NoResultError(TeamError):
    """A task's result was read, but the task has not completed."""


class LeaseLostError(TeamError):
    """A run wrote after it had been stopped, cancelled or reclaimed."""


class NeedsHelp(TeamError):
    """Raise it in a member or a tool when the work cannot go on without help. It is never retried."""


class TemporaryError(TeamError):
    """Raise it in a member or a tool when trying again may work. It is retried, up to `max_attempts`."""
