"""The ways in which one exchange ends early. Each is answered in the API's own error format."""


class Refusal(Exception):
    """The proxy answers with this status instead of forwarding the request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.notice = f"elbowroom: {message}"  # so that nobody takes it for the provider's


class BadUpstream(Refusal):
    """Upstream could not be reached, or its reply cannot be trusted. `kind` labels it in the metrics."""

    def __init__(self, kind: str, message: str, status: int = 502) -> None:
        super().__init__(status, message)
        self.kind = kind


def malformed(what: object) -> BadUpstream:
    return BadUpstream("malformed", f"upstream sent {what}")
