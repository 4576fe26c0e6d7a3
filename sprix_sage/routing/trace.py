"""The whole record of one decision."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..model.decision import RouteDecision
from ..model.errors import InputError
from ..model.fields import Id, Ids
from ..model.settings import Settings
from ..model.state import ExecutionState
from ..model.stored import Body, Format, Upgrade
from ..model.task import Task
from ..model.value import Value, digest
from .census import Census
from .checkpoint import Checkpoint
from .drawing import as_mermaid, as_table
from .estimates import Estimates


def _before_chains(body: Body) -> Body:
    """An attempt that lagged is left as the earlier try that it was counted as."""
    estimates = dict(body["estimates"], is_before_chains=True)
    estimates["tries"] = estimates.get("tries", {}) | estimates.pop("lagging", {})
    return body | {"estimates": estimates}


_FORMAT = Format(
    "sprix-sage-router/trace", {2: Upgrade(), 3: Upgrade((), _before_chains), 4: Upgrade()}
)


@dataclass(frozen=True, slots=True)
class RoutingTrace(Value):
    """A decision, what it was compared with, who was left out, and all that the search read.

    `str(trace)` is a table for people. The three groups of agents make up the whole roster.
    """

    selected: RouteDecision
    alternatives: tuple[RouteDecision, ...]  # best first, the selected one among them
    eligible_agents: Ids  # searched
    prefiltered_agents: Ids  # allowed, but cut from the shortlist
    excluded_agents: Mapping[str, tuple[Id, ...]]  # allowed no open step
    barred_steps: Mapping[
        str, Mapping[str, tuple[Id, ...]]
    ]  # eligible agent -> step whose skill it lists -> reasons
    task: Task
    state: ExecutionState
    settings: Settings
    estimates: Estimates

    def _reconcile(self) -> None:
        open_steps = [s.name for s in Checkpoint(self.task, self.state, None).steps]
        offered = {name for each in self.estimates.candidates.values() for name in each.offers}
        if differing := offered.symmetric_difference(open_steps):
            raise InputError(f"the estimates and the open steps differ in {min(differing)!r}")

    @property
    def policy_version(self) -> str:
        """A digest of the router's settings."""
        return digest(self.settings)

    def __str__(self) -> str:
        census = self.eligible_agents, self.prefiltered_agents, self.excluded_agents
        return as_table(self.selected, self.alternatives, Census(*census, self.barred_steps))

    def to_mermaid(self) -> str:
        """The selected plan as a Mermaid flowchart, with a box for each agent."""
        return as_mermaid(self.task, self.selected)

    def to_dict(self) -> dict[str, Any]:
        return _FORMAT.stamp({"policy_version": self.policy_version, **Value.to_dict(self)})

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "RoutingTrace":
        body = _FORMAT.open(data, "trace")
        body.pop("policy_version", None)  # written for readers of the log; it follows from settings
        return super(RoutingTrace, cls).from_dict(body)
