"""A2A for the router, in layers that each import only those before them.

`cards` and `plans` are the thin layer: Agent Cards to profiles, and decisions to plans. `wire` is
the protocol, with no I/O. `client` is the dispatcher and its HTTP, and is loaded on first use.
"""

from typing import TYPE_CHECKING

from .cards.profile import AgentCardProfile, profile_from_agent_card
from .plans import ExecutionPlan, ExecutionStep, execution_plan
from .wire.exchange import Exchange
from .wire.prompts import File
from .wire.reports import METADATA_KEY

__all__ = [
    "METADATA_KEY",
    "AgentBusy",
    "AgentCardProfile",
    "Call",
    "Dispatcher",
    "Exchange",
    "ExecutionPlan",
    "ExecutionStep",
    "File",
    "execution_plan",
    "profile_from_agent_card",
]

if TYPE_CHECKING:
    from .client.calls import AgentBusy, Call
    from .client.dispatcher import Dispatcher
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .client.calls import AgentBusy, Call
        from .client.dispatcher import Dispatcher

        globals().update(AgentBusy=AgentBusy, Call=Call, Dispatcher=Dispatcher)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
