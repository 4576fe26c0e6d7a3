"""Workers in one process, each with a `Journal` of its own on the one store."""

from dataclasses import replace

from sprix_sage import Agent, Completed, JournaledRouter, Requirement, RouterWeights, Task, TaskRun

OPEN = Agent("a", {"x": 0.9}, 1, 1000)
ONE_SLOT = replace(OPEN, max_concurrent=1)
SPARE = Agent("spare", {"x": 0.9}, 1.5, 1000)


def router_on(journal, *agents):
    return JournaledRouter(agents, journal, weights=RouterWeights.in_money())


def task(task_id="t", **options):
    return Task(task_id, [Requirement("x")], value=10, **options)


def finish(run, now_ms=0, **figures):
    run.report(Completed(run.open_attempts[0].attempt_id, 1, **figures), now_ms)
    run.advance(now_ms)


def figures(pool):
    return tuple(round(each, 9) for each in (pool.spent, pool.estimated, pool.reserved))


class Workers:
    def worker(self, *agents, limit=None, **options):
        """A function that makes runs on a new worker."""
        journal = self.journal(**options)
        router = router_on(journal, *agents)
        pool = None if limit is None else journal.pool("acme", limit)

        def run(task_id="t", **options):
            return TaskRun(router, task(task_id), pool=pool, **options)

        def take(task_id="t", **options):
            return TaskRun.from_dict(router, journal.take_run(task_id), pool=pool, **options)

        run.journal, run.router, run.pool, run.take = journal, router, pool, take
        return run
