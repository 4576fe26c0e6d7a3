"""A card's declarations, joined to the caller's own evidence about the agent."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sprix_sage import Agent, InputError, Quote
from sprix_sage.model import checks
from sprix_sage.model.fields import Id, Ids
from sprix_sage.model.frozen import EMPTY
from sprix_sage.model.value import Value, nested

from .extensions import extension_reasons, read_extensions, uris_to_activate
from .interfaces import Interface, read_interfaces
from .section import CardSection
from .security import check_credentials, read_demands, read_legacy_demands, security_reasons
from .shapes import is_list, json_object
from .skills import Skill, read_skills, unlisted_skill

# A reason is for a person to read, and is repeated for each of what may be thousands of skills.
_LONGEST_REASON = 500


@dataclass(frozen=True, slots=True)
class AgentCardProfile(Value):
    """An `agent` for the router, with what its card says about calling it."""

    agent: Agent
    card_name: Id
    declared_skills: Ids  # the card's skill ids, scored or not
    card_url: Id | None  # of the first interface
    card_version: Id | None  # the agent's own, not the protocol's
    interfaces: tuple[Interface, ...]  # best first
    unusable_skills: Mapping[str, Id]  # skill id -> why this caller cannot use it
    warnings: tuple[Id, ...]
    skill_ids: Mapping[str, Id]  # each skill name of `agent` -> the card's id for it
    extensions: Ids  # the URIs to activate: declared, and supported by the caller
    streams: bool = False  # if not, its tasks are polled

    _named_by = "card_name"

    def _reconcile(self) -> None:
        declared = dict.fromkeys(self.declared_skills)
        checks.known(self.agent.skills, self.skill_ids, "agent", "skill")
        checks.known(self.skill_ids.values(), declared, "skill_ids", "skill id")
        checks.known(self.unusable_skills, declared, "unusable_skills", "skill id")


def profile_from_agent_card(
    card: Mapping[str, Any],
    *,
    agent_id: str,
    skill_scores: Mapping[str, float] | None = None,
    cost: float | None = None,
    latency_ms: float | None = None,
    permissions: Collection[str] = (),
    availability: float = 1.0,
    load: float = 0.0,
    skill_names: Mapping[str, str] = EMPTY,
    credentials: Mapping[str, Collection[str]] | None = None,
    extensions: Collection[str] = (),
    quotes: Mapping[str, Quote] = EMPTY,
    max_concurrent: int | None = None,
    skills: Collection[str] | Mapping[str, str] | None = None,
) -> AgentCardProfile:
    """Read a card, given as parsed JSON. Every number and permission comes from the caller.

    `skill_scores` and `quotes` are keyed by the card's skill ids, and `skill_names` then renames
    them. The agent gets the skills that this caller can use: those with a score, or all of them
    if `skill_scores` is left out. `credentials` gives the scopes held for each security scheme,
    or is None to leave security unchecked. `extensions` are the URIs that the caller supports.

    `skills` are the caller's own names for what the agent does, whatever its card lists, or a map
    from each name to the card's id. `skill_scores` and `quotes` are then keyed by those names.

    A card with no name raises `InputError`, as does one with no list of skills unless `skills` is
    given. Its other faults are warnings.
    """
    agent_id = checks.identifier(agent_id, "agent_id")
    scores = checks.optional(checks.mapping(checks.fraction))(skill_scores, "skill_scores")
    quotes = checks.mapping(nested(Quote))(quotes, "quotes")
    names = checks.mapping(checks.identifier)(skill_names, "skill_names")
    held = checks.optional(check_credentials)(credentials, "credentials")
    supported = checks.name_set(extensions, "extensions")

    own = checks.optional(check_own_skills)(skills, "skills")
    if own and names:
        raise InputError("skills and skill_names both name the skills; give only one")

    top = _open(card, agent_id, needs_skills=not own)
    version = top.text("version")
    interfaces = read_interfaces(top)
    capabilities = top.child(top.read(json_object, "capabilities") or {}, "capabilities")
    streams = bool(capabilities.read(checks.flag, "streaming"))
    declared_extensions = read_extensions(capabilities)
    declared = read_skills(top)
    offered = declared
    if own:
        if isinstance(skills, Mapping) and declared:
            _require_declared(own.values(), declared, "skills", agent_id)
        offered = {name: declared.get(own[name]) or unlisted_skill(top) for name in own}
        scores = _with_every_name(scores, offered, agent_id)
        checks.known(quotes, offered, "quotes", "skill")
    wanted = offered if scores is None else scores
    _require_declared(wanted, offered, "skill_scores", agent_id)
    _require_declared(quotes, offered, "quotes", agent_id)
    _require_declared(names, offered, "skill_names", agent_id)

    card_reasons = [
        *extension_reasons(declared_extensions, supported),
        *security_reasons(read_demands(top) or read_legacy_demands(top), held),
    ]
    unusable = {
        skill_id: _sentence(reasons)
        for skill_id, skill in offered.items()
        if (reasons := [*card_reasons, *security_reasons(skill.demands, held)])
    }
    skill_ids = {
        name: skill_id
        for name, skill_id in _ids_by_name(wanted, names).items()
        if skill_id in wanted and skill_id not in unusable
    }
    agent = Agent(
        agent_id,
        list(skill_ids) if scores is None else _by_name(scores, skill_ids),
        cost,
        latency_ms,
        permissions,
        availability,
        load,
        input_modes={name: offered[skill_id].input_modes for name, skill_id in skill_ids.items()},
        output_modes={name: offered[skill_id].output_modes for name, skill_id in skill_ids.items()},
        quotes=_by_name(quotes, skill_ids),
        version=version,
        max_concurrent=max_concurrent,
    )
    if own:
        skill_ids = {name: own[name] for name in skill_ids}
        unusable = {own[name]: reason for name, reason in unusable.items()}
    return AgentCardProfile(
        agent=agent,
        card_name=card["name"],
        declared_skills=tuple(dict.fromkeys([*declared, *(own or {}).values()])),
        card_url=interfaces[0].url if interfaces else None,
        card_version=version,
        interfaces=tuple(interfaces),
        unusable_skills=unusable,
        warnings=tuple(dict.fromkeys(top.warnings)),
        skill_ids=skill_ids,
        extensions=uris_to_activate(declared_extensions, supported),
        streams=streams,
    )


def check_own_skills(skills: Any, field: str) -> Mapping[str, str]:
    """The id that is sent to the agent, by each of the caller's names."""
    if isinstance(skills, Mapping):
        own = checks.mapping(checks.identifier)(skills, field)
    else:
        own = {name: name for name in sorted(checks.name_set(skills, field))}
    return own or checks.refuse(field, "at least one skill", skills)


def _with_every_name(
    scores: Mapping[str, float] | None, offered: Mapping[str, Skill], agent_id: str
) -> Mapping[str, float]:
    """A skill that the caller has named is wanted, with or without a score."""
    checks.known(scores or (), offered, "skill_scores", "skill")
    return {**Agent(agent_id, list(offered)).skills, **(scores or {})}


def _open(card: object, agent_id: str, needs_skills: bool) -> CardSection:
    """The top of the card, if it has the two things without which it is no card."""
    label = f"the card of {agent_id!r}"
    top = CardSection(json_object(card, label), path="", warnings=[])
    missing = []
    if top.text("name") is None:
        missing.append("a name")
    if needs_skills and not is_list(top.fields.get("skills")):
        missing.append("a list of skills")
    if missing:
        raise InputError(f"{label} lacks {' and '.join(missing)}")
    return top


def _require_declared(
    skill_ids: Iterable[str], declared: Collection[str], field: str, agent_id: str
) -> None:
    if undeclared := sorted(skill_id for skill_id in skill_ids if skill_id not in declared):
        raise InputError(
            f"{field} names the undeclared skill ids {undeclared}; "
            f"the card of {agent_id!r} declares {list(declared)}"
        )


def _sentence(reasons: Iterable[str]) -> str:
    distinct = dict.fromkeys(reasons)  # a merged card makes each demand twice
    return "; ".join(r[:_LONGEST_REASON] + "..." * (len(r) > _LONGEST_REASON) for r in distinct)


def _by_name(by_id: Mapping[str, checks.T], skill_ids: Mapping[str, str]) -> dict[str, checks.T]:
    return {name: by_id[skill_id] for name, skill_id in skill_ids.items() if skill_id in by_id}


def _ids_by_name(scored: Iterable[str], names: Mapping[str, str]) -> dict[str, str]:
    """The id behind each name in play. A skill that is not renamed goes by its id."""
    skill_ids: dict[str, str] = {}
    for skill_id in (*scored, *names):
        name = names.get(skill_id, skill_id)
        if (other := skill_ids.setdefault(name, skill_id)) != skill_id:
            raise InputError(f"skill_names gives {other!r} and {skill_id!r} one name, {name!r}")
    return skill_ids
