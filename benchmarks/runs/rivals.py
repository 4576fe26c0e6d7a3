"""The router's rivals. Each has one set of rules for all worlds, as the router has its defaults.

The rules come from `python -m benchmarks.runs.tuning`, on seeds that the study does not report.
"""

from dataclasses import replace

from .rules import Rules

_FIXED = Rules(
    cost_price=0.3,
    thrift=0.45,
    hurry=0.2,
    overrun=(0.6, 1.5),
    loyalty=0.05,
    crowding=0.06,
    spill=0.2,
    haste=0.25,
    retries_if_poor=1,
    cooldown_ms=2_500.0,
    drafts_judged=1,
    poor_draft=0.6,
    crawl=2.5,
)
_LEARNED = replace(
    _FIXED,
    learns=True,
    overrun=(0.5, 1.2),
    loyalty=0.08,
    claim_weight=8.0,
    optimism=0.1,
    cooldown_ms=5_000.0,
)

RIVALS = {
    "Never reroute": Rules(
        reroutes=False,
        time_price=0.2,
        thrift=0.6,
        hurry=0.2,
        overrun=(0.6, 1.5),
        loyalty=0.08,
        crowding=0.09,
        spill=0.2,
        haste=0.25,
        cooldown_ms=10_000.0,
        drafts_judged=1,
        poor_draft=0.5,
    ),
    "Fixed order of fallbacks": _FIXED,
    "Learned order of fallbacks": _LEARNED,
    "Router's first plan, never changed": Rules(
        reroutes=False, learns=True, planned=True, drafts_judged=2, poor_draft=0.7
    ),
    "Router's first plan, then fallbacks": replace(
        _LEARNED, planned=True, plan_margin=0.1, thrift=0.8, optimism=0.05
    ),
}
