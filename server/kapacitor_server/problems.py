"""Errors that a caller can act on. Each door shows the code and the message in its own way."""


class Problem(Exception):
    status = 400
    code = "invalid_request"

    def __init__(
        self, message: str, *, code: str | None = None, retry_after: int | None = None, field: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.retry_after = retry_after
        self.field = field
        """The argument that is at fault. A form shows the message beside that field."""


class Invalid(Problem):
    pass


class Unauthenticated(Problem):
    status = 401
    code = "unauthenticated"


class Forbidden(Problem):
    status = 403
    code = "forbidden"


class NotFound(Problem):
    status = 404
    code = "not_found"


class Conflict(Problem):
    status = 409
    code = "conflict"


class Gone(Problem):
    status = 410
    code = "deleted"


class TooLarge(Problem):
    status = 413
    code = "too_large"


class RateLimited(Problem):
    status = 429
    code = "rate_limited"


class ClientGone(Problem):
    """Nobody reads this answer. The log and the metrics show its status, which is the one that nginx uses."""

    status = 499
    code = "client_gone"


class Unavailable(Problem):
    status = 503
    code = "unavailable"


class SetupError(Exception):
    """Stops a server command, with a message for the operator."""
