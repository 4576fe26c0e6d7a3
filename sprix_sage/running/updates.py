"""What a router learns from a run: each ended attempt, and again when an event revises it."""

from ..learning.credit import StepResult, cost_of, latency_of, observation_of
from ..learning.update import StoredObservation, Update
from ..model.frozen import EMPTY
from ..model.value import amended, builder
from .attempt import LEAST_DONE, Attempt
from .end_reasons import EndReason, Learns, Worked
from .ledger import Ledger
from .outbox import Outbox
from .plan import CurrentPlan

# A cost that is partly an estimate counts for this much of a real one.
_ESTIMATED = 0.5
# A cost for finishing a draft counts for less, since how much of the draft was of use is a guess.
_RESUMED = 0.1
# A stall shows nothing about an agent until its attempt has had this many times its forecast.
_FAIR_TRIAL = 1.5
# An attempt that is given up at this many times its forecast was not going to deliver.
_HOPELESS = 5.0
# With no forecast its agent has never delivered. Only what is given up sooner than this is a whim.
_HOPELESS_UNFORESEEN_MS = 10_000.0

_VERDICT = "#verdict"


def verdict_key(run_id: str, attempt_id: str) -> str:
    return run_id + attempt_id + _VERDICT


def outcome_key(run_id: str, task_id: str, revised_by: str | None) -> str:
    return f"{run_id}{task_id}#done" + ("" if revised_by is None else f":{revised_by}")


class Updates:
    """Each update has a key, so a journal takes it once, from whichever copy of the run."""

    def __init__(self, ledger: Ledger, plan: CurrentPlan, outbox: Outbox) -> None:
        self._ledger, self._plan, self._outbox = ledger, plan, outbox

    def post(self, before: Attempt, after: Attempt) -> None:
        if not after.ending:
            return
        observation = self._observation_in(after)
        if not before.ending:
            delivered = self._delivery_of(after)
            # A hang is no measure of time, and would make the next one look ordinary.
            latency = None if delivered is False else observation.latency
            observation = amended(observation, delivered=delivered, latency=latency)
            if after.rule.is_cut_short and not (after.has_result or after.is_resumed):
                observation = _cut_short(observation, after)
            if observation.teaches or observation.spent:
                self._send(after, "", observation)
            return
        former = self._observation_in(before)
        revision = amended(observation, is_revision=True, score=None, cost=None, latency=None)
        if (after.cost, after.cost_fraction) != (before.cost, before.cost_fraction):
            suffix = f"#bill:{after.cost!r}:{after.cost_fraction!r}"
            self._send(
                after, suffix, amended(revision, cost=observation.cost, former_cost=former.cost)
            )
        if (after.late_verdict, after.quality) != (before.late_verdict, before.quality):
            suffix = "#score" if after.late_verdict == before.late_verdict else _VERDICT
            self._send(
                after,
                suffix,
                amended(
                    revision,
                    score=observation.score,
                    former_score=former.score,
                    is_audit=after.is_audit or None,
                ),
            )

    def given_up(self, attempt: Attempt, now_ms: float) -> None:
        """Nobody will see this live attempt end, so it is learned from as if it were dropped."""
        self.post(attempt, attempt.ended(EndReason.DROPPED, "forgotten", now_ms))
        self._outbox.deliver()

    def outcome(self, score: float | None, former: float | None = None, by: str = "") -> None:
        """How the task turned out or, if `former` was learned, how attempt `by` revised that."""
        if score is not None and (update := self._plan.outcome(score, former)):
            run_id = self._ledger.run_id
            key = outcome_key(run_id, self._ledger.task.task_id, None if former is None else by)
            self._outbox.learn(key, amended(update, run_id=run_id))

    def _send(self, attempt: Attempt, suffix: str, observation: StoredObservation) -> None:
        task, run_id = self._ledger.task, self._ledger.run_id
        source = task.task_id, attempt.decision_id, attempt.propensity, task.labels
        update = builder(Update)((observation,), EMPTY, None, *source, run_id, attempt.attempt_id)
        if not suffix and attempt.ending is EndReason.COMPLETED:
            update = amended(update, step_weight=self._ledger.steps[attempt.requirement].weight)
        self._outbox.learn(self._ledger.key_of(attempt.attempt_id) + suffix, update)

    def _observation_in(self, attempt: Attempt) -> StoredObservation:
        result = _result_of(attempt)._replace(spent=self._ledger.spend_of(attempt).total)
        return observation_of(
            self._ledger.task.task_id, attempt.requirement, attempt.estimate, result
        )

    def _delivery_of(self, attempt: Attempt) -> bool | None:
        """Whether the agent delivered, if the attempt shows it.

        So that one caller's fault cannot spoil a fleet, only a step's first loss counts.
        """
        rule, forecast_ms = attempt.rule, attempt.estimate.latency_ms
        took_ms = attempt.worked_ms(attempt.heard_ms)
        if rule.learns is Learns.RESULT:
            return True
        if rule.learns is Learns.LOSS:
            is_lost = not attempt.has_stalled or took_ms >= _FAIR_TRIAL * forecast_ms
        elif rule.is_cut_short and attempt.estimate.cutoff_ms is not None:
            return None  # its life table prices a long attempt
        else:
            was_at_work = attempt.is_timed and rule.worked is not Worked.NONE
            hopeless_ms = _HOPELESS * forecast_ms or _HOPELESS_UNFORESEEN_MS
            is_lost = was_at_work and not attempt.has_result and took_ms > hopeless_ms
        earlier = self._ledger.ended_at(attempt.requirement)
        is_first = not any(a.ending is EndReason.LOST and a is not attempt for a in earlier)
        return False if is_lost and is_first else None


def _cut_short(observation: StoredObservation, attempt: Attempt) -> StoredObservation:
    """With how far the attempt got. A hang is left out, since it counts as a loss."""
    if observation.delivered is False:
        return observation
    took_ms = attempt.worked_ms(attempt.heard_ms) if attempt.is_timed else None
    cost, time = cost_of(attempt.estimate), latency_of(attempt.estimate)
    return amended(
        observation,
        cost_when_cut=cost.actual(attempt.cost or None),
        latency_when_cut=time.actual(took_ms or None),
    )


def _result_of(attempt: Attempt) -> StepResult:
    learns, cost, time = (
        attempt.rule.learns,
        cost_of(attempt.estimate),
        latency_of(attempt.estimate),
    )
    billed = None if attempt.cost is None else attempt.spend(attempt.heard_ms).total
    took_ms = attempt.worked_ms(attempt.heard_ms) if attempt.is_timed else None
    if attempt.has_result and learns is Learns.RESULT:
        weight = 1.0 if billed == attempt.cost else _ESTIMATED
        sure = _RESUMED if attempt.is_resumed else 1.0
        return StepResult(
            attempt.score, 1.0, cost.actual(billed, sure * weight), time.actual(took_ms, sure)
        )

    # Part of the work costing less than all of it should says nothing, but costing more does.
    cost_actual = (
        cost.actual(billed) if attempt.cost and billed and billed > cost.expected else None
    )
    if learns is not Learns.PART:
        return StepResult(0.0 if learns is Learns.RESULT else None, 1.0, cost_actual)
    time_actual = time.actual(took_ms) if took_ms and took_ms > time.expected else None
    done = max(attempt.done_by(attempt.heard_ms), LEAST_DONE)
    return StepResult(attempt.quality, min(done, 1.0 - LEAST_DONE), cost_actual, time_actual)
