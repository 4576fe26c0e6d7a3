"""Real work in flight: does it pay to act on an attempt before it ends?

PATH is a folder of InterCode's ten-turn results: runs.csv with the columns agent, task, success
(0 or 1) and turns, and tasks.csv with task and skill. Only tasks that every agent ran are used.

Each seed shuffles the tasks. The first 30% are known for every agent, and the rest are played one
by one, with two attempts at most. A turn has a nominal price, and so may its time. Net value is
solved - (cost + time) / V. A handoff is replayed as a fresh start.
"""

from collections.abc import Sequence
from pathlib import Path
from random import Random

from .harness.progress import progress
from .harness.study import Report, command_line, count, seeds_of, show
from .harness.tables import Figures, Tally, percent, tabulate
from .turns.relays import ANY_CUT_OFF, WHOLE, Player, best_relay
from .turns.routed import MOST_ATTEMPTS, Routed
from .turns.traces import Problem, Stakes, TraceError, read_problems

ROUTER = "Router"

# Time is free, or a quarter of the dearest turn. A task is worth two or four of the dearest tries.
_STAKES = [Stakes(time_price, value) for time_price in (0.0, 0.25) for value in (20.0, 40.0)]
# Enough to fit a rule to, while leaving most tasks to be played.
_KNOWN_SHARE = 0.3
# The fewest tasks that leave one known and some to play.
_FEWEST_TASKS = 4
_NOTE = (
    "Rules are fitted by skill on the known tasks or, in hindsight, on the tasks played.\n"
    "Seeds shuffle the same tasks, so intervals do not cover the choice of tasks.\n"
    "The results are InterCode's (MIT), by John Yang, Akshara Prabhakar, Karthik Narasimhan and\n"
    "Shunyu Yao, on tasks from Spider and NL2Bash."
)


def run(seeds: range, problems: Sequence[Problem], tasks: int) -> Report:
    earned, conduct = zip(*(_replay(seed, problems, tasks) for seed in seeds))
    table = tabulate(f"Net value, {len(problems[0].traces)} agents on {tasks:,} tasks", earned)
    leads = table.lead_of(ROUTER, *map(str, _STAKES))
    return Report([table, leads, tabulate("A task, over all four settings", conduct)], [_NOTE])


def _replay(seed: int, problems: Sequence[Problem], tasks: int) -> tuple[Figures, Figures]:
    shuffled, split = Random(seed).sample(problems, tasks), int(_KNOWN_SHARE * tasks)
    known, unseen = shuffled[:split], shuffled[split:]
    earned, conduct = Tally(), Tally()
    for stakes in _STAKES:
        players = _players(known, unseen, stakes)
        for problem in progress(f"in flight, seed {seed}, {stakes}", unseen):
            for name, player in players.items():
                attempts = player(problem)
                earned.add(name, {str(stakes): stakes.net_value(attempts)})
                is_cut = any(attempt != problem.traces[attempt.agent_id] for attempt in attempts)
                figures = {
                    "Solved %": percent(any(attempt.solved for attempt in attempts)),
                    "Cost": sum(attempt.cost for attempt in attempts),
                    "Turns": sum(attempt.turns for attempt in attempts),
                    "Attempts": len(attempts),
                    "Cut off %": percent(is_cut),
                }
                conduct.add(name, figures)
    return earned.means(), conduct.means()


def _players(
    known: Sequence[Problem], unseen: Sequence[Problem], stakes: Stakes
) -> dict[str, Player]:
    skills = sorted({problem.skill for problem in (*known, *unseen)})
    return {
        ROUTER: Routed(known, skills, stakes, listens=True),
        "Router, told only of endings": Routed(known, skills, stakes, listens=False),
        "Best agent alone": best_relay(known, stakes, 1, WHOLE),
        "Hand off only after failure": best_relay(known, stakes, MOST_ATTEMPTS, WHOLE),
        "Best cut-offs": best_relay(known, stakes, MOST_ATTEMPTS, ANY_CUT_OFF),
        "Best cut-offs in hindsight": best_relay(unseen, stakes, MOST_ATTEMPTS, ANY_CUT_OFF),
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = command_line("benchmarks.in_flight", __doc__)
    parser.add_argument("path", type=Path, metavar="PATH")
    parser.add_argument("--tasks", type=count, metavar="N", help="use only so many (default: all)")
    options = parser.parse_args(arguments)
    try:
        problems = read_problems(options.path)
    except TraceError as error:
        raise SystemExit(f"{options.path}: {error}") from error
    tasks = min(len(problems), options.tasks or len(problems))
    if tasks < _FEWEST_TASKS:
        raise SystemExit(f"the study needs {_FEWEST_TASKS} tasks that every agent ran, not {tasks}")
    show(run(seeds_of(options), problems, tasks), options)


if __name__ == "__main__":
    main()
