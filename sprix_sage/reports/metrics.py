"""A journal's status in Prometheus's text format.

Every metric is a gauge. No label holds a task's or a worker's id, since each would start a series.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from ..model.text import printable
from ..model.value import Json
from .log import CODE_MEANINGS, NO_CODE
from .status import state_of

_Sample = tuple[Mapping[str, str], float]

_WAITING_CODES = "approval", "input"
# These are given even at 0, so that an alert on one has a series from the start.
_KINDS_OF_RUN = (
    ("running", ""),
    ("abandoned", ""),
    *(("waiting" if code in _WAITING_CODES else "blocked", code) for code in CODE_MEANINGS),
)
_OF_A_POOL = {
    "limit": "The limit that a worker last named for the pool.",
    "spent": "What the pool has spent in its present period.",
    "reserved": "What live attempts have reserved of the pool.",
    "left": "The pool's limit, less what is spent and reserved.",
}


def metric_lines(status: Json) -> Iterator[str]:
    runs: dict[tuple[str, str], list[Json]] = {kind: [] for kind in _KINDS_OF_RUN}
    for run in status["runs"]:
        no_code = "" if run["status"] == "running" else NO_CODE
        runs.setdefault((state_of(run), run["code"] or no_code), []).append(run)
    kinds = [({"status": state, "code": code}, its) for (state, code), its in runs.items()]
    counts = ((labels, len(its)) for labels, its in kinds)
    yield from _gauge("runs", "Unfinished runs. An abandoned one has lost its worker.", counts)
    for name, meaning in (("age", "was first saved"), ("idle", "was last saved")):
        longest = ((k, max((r[f"{name}_ms"] for r in its), default=0) / 1000) for k, its in kinds)
        meaning = f"The longest time since such a run {meaning}."
        yield from _gauge(f"run_{name}_max_seconds", meaning, longest)
    unread = sum(len(run["commands"]) for run in status["runs"])
    yield from _gauge("commands_pending", "Commands that runs have yet to obey.", [({}, unread)])
    for name, meaning in _OF_A_POOL.items():
        known = (pool for pool in status["pools"] if pool[name] is not None)
        yield from _gauge(f"pool_{name}", meaning, (({"pool": p["name"]}, p[name]) for p in known))
    for name, key, meaning in (
        ("agent_live_attempts", "live", "Attempts that the agent has now."),
        ("agent_disabled", "disabled", "1 if the agent has been turned off."),
    ):
        agents = (({"agent": agent["agent_id"]}, int(agent[key])) for agent in status["agents"])
        yield from _gauge(name, meaning, agents)
    states = Counter(worker["state"] for worker in status["workers"])
    workers = (({"state": state}, states[state]) for state in ("alive", "closed", "dead"))
    yield from _gauge("workers", "Workers that hold a lease, a running run or an attempt.", workers)


def _gauge(name: str, meaning: str, samples: Iterable[_Sample]) -> Iterator[str]:
    yield f"# HELP sprix_{name} {meaning}"
    yield f"# TYPE sprix_{name} gauge"
    for labels, value in samples:
        pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items() if text)
        yield f"sprix_{name}{{{pairs}}} {value}" if pairs else f"sprix_{name} {value}"


def _escaped(text: str) -> str:
    """The format escapes three characters. Others that a terminal would act on are spelled out."""
    lines = (printable(line).replace("\\", "\\\\") for line in text.split("\n"))
    return "\\n".join(lines).replace('"', '\\"')
