"""Every error that the library raises on purpose."""

from collections.abc import Iterable, Mapping


class SageError(Exception):
    """The base of the library's errors."""


class InputError(SageError, ValueError):
    """The caller passed something unusable. Nothing was changed."""


class TransientError(SageError):
    """A store is locked or cannot be reached, so the same call may succeed later."""


class NoRouteError(SageError, RuntimeError):
    """No agent may take some step, or no plan meets the limits and degraded plans are off.

    `blocked_steps` are the steps that nobody may take, and `excluded_agents` gives each agent's
    reasons. If the limits are the cause, `constraint_violations` are those of the nearest plan.
    """

    def __init__(
        self,
        message: str,
        blocked_steps: Iterable[str] = (),
        excluded_agents: Mapping[str, tuple[str, ...]] | None = None,
        constraint_violations: Iterable[str] = (),
    ) -> None:
        super().__init__(message)
        self.blocked_steps = tuple(blocked_steps)
        self.excluded_agents = dict(excluded_agents or {})
        self.constraint_violations = tuple(constraint_violations)
