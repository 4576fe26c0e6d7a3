"""The skills that a card declares, each with its media types and its own demands."""

from typing import Any, NamedTuple

from sprix_sage.model.media import media_types

from .section import CardSection
from .security import Demand, read_demands

# More than any agent tells apart. The card's default list is repeated for each of its skills.
_MOST_MODES = 64


class Skill(NamedTuple):
    input_modes: frozenset[str]
    output_modes: frozenset[str]
    demands: list[Demand]  # on top of the card's


def read_skills(card: CardSection) -> dict[str, Skill]:
    """The skills by id, in the card's order."""
    default_inputs = _modes(card, "defaultInputModes")
    default_outputs = _modes(card, "defaultOutputModes")
    skills: dict[str, Skill] = {}
    for entry, path in card.entries("skills"):
        section = _section(card, entry, path)
        skill_id = _skill_id(section)
        if skill_id in skills:
            card.warn(f"{path} repeats the id {skill_id!r}, and adds only its security")
            skills[skill_id].demands.extend(read_demands(section))
        elif skill_id is not None:
            skills[skill_id] = Skill(
                _modes(section, "inputModes") or default_inputs,
                _modes(section, "outputModes") or default_outputs,
                read_demands(section),
            )
    if not skills:
        card.warn("the card declares no skill")
    return skills


def unlisted_skill(card: CardSection) -> Skill:
    """One that only the caller names. Its card is likely unedited, so it takes text as well."""
    inputs = _modes(card, "defaultInputModes")
    return Skill(inputs and inputs | {"text/plain"}, _modes(card, "defaultOutputModes"), [])


def _section(card: CardSection, entry: object, path: str) -> CardSection:
    if isinstance(entry, str):
        card.warn("skills holds bare strings, which are read as ids")
        entry = {"id": entry}
    return card.child(entry, path)


def _skill_id(section: CardSection) -> str | None:
    if skill_id := section.text("id"):
        return skill_id
    name = section.text("name")
    section.warn(f"{section.path} has no id, and {'goes by its name' if name else 'is left out'}")
    return name


def _modes(section: CardSection, key: str) -> frozenset[str]:
    entries = section.entries(key)
    if len(entries) > _MOST_MODES:
        section.warn(f"{key} lists more than {_MOST_MODES} types, and the rest are left out")
    # One at a time, so that a garbled type does not take the readable ones with it.
    modes = (section.attempt(_media_type, entry, path) for entry, path in entries[:_MOST_MODES])
    return frozenset(filter(None, modes))


def _media_type(value: Any, field: str) -> str:
    (media_type,) = media_types([value], field)
    return media_type
