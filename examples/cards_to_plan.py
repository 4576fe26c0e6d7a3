"""Two Agent Cards become a plan in which each agent does what it is good at."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare clone runs it

from sprix_a2a import execution_plan, profile_from_agent_card
from sprix_sage import Requirement, SAGERouter, Task

planner_card = {"name": "Planner", "url": "https://planner.example", "skills": [{"id": "planning"}]}
coder_card = {"name": "Coder", "url": "https://coder.example", "skills": [{"id": "coding"}]}

# A card says what an agent does. How well, and at what price, you may say if you know.
planner = profile_from_agent_card(
    planner_card, agent_id="planner", skill_scores={"planning": 0.94}, cost=0.08, latency_ms=900
)
coder = profile_from_agent_card(
    coder_card, agent_id="coder", skill_scores={"coding": 0.97}, cost=0.12, latency_ms=1200
)

steps = [Requirement("planning", 0.4), Requirement("coding", 0.6, depends_on=["planning"])]
task = Task("add-export", steps, budget=0.25)
router = SAGERouter([planner.agent, coder.agent], incumbent_id="planner")
plan = execution_plan(task, router.route(task))

urls = {profile.agent.agent_id: profile.card_url for profile in (planner, coder)}
print(f"{plan.mode.name}, owned by {plan.owner_agent_id}")
for step in plan.steps:
    after = f", after {' and '.join(step.depends_on)}" if step.depends_on else ""
    print(f"  {step.requirement}: {step.agent_id} at {urls[step.agent_id]}{after}")
for sender, receiver in plan.communication_edges:
    print(f"  results flow {sender} -> {receiver}")
print(f"About {plan.estimated_cost:.2f} in cost and {plan.estimated_latency_ms:,.0f} ms")
