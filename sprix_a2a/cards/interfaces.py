"""Where an agent can be reached, and in which version of the protocol."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from sprix_sage.model import checks
from sprix_sage.model.fields import Id
from sprix_sage.model.value import Value

from .section import CardSection

# What the protocol assumes of an interface that names no binding.
_DEFAULT_BINDING = "JSONRPC"
# Cards had no `protocolVersion` before 0.2.5, and 0.2 has the wire shapes of 0.3.
_VERSION_OF_URL = "0.3"
# The version that brought in `supportedInterfaces`.
_VERSION_OF_SUPPORTED_INTERFACES = "1.0"
# The protocol compares versions by these two numbers, whatever follows them.
_MAJOR_MINOR = re.compile(r"[0-9]+\.[0-9]+")


def major_minor(value: Any, field: str) -> str:
    match = _MAJOR_MINOR.match(value) if isinstance(value, str) else None
    return match[0] if match else checks.refuse(field, "a version such as '1.0'", value)


@dataclass(frozen=True, slots=True)
class Interface(Value):
    """One way to call an agent. If there is a `tenant`, every request must carry it."""

    url: Id
    binding: Id
    protocol_version: Annotated[str, major_minor]  # as major.minor
    tenant: Id | None = None


def read_interfaces(card: CardSection) -> list[Interface]:
    """The card's interfaces, best first and each once. A merged card lists them both ways."""
    stated = card.read(major_minor, "protocolVersion")
    found = [
        *_listed(card, "supportedInterfaces", stated or _VERSION_OF_SUPPORTED_INTERFACES),
        _interface(card, stated or _VERSION_OF_URL),
        *_listed(card, "additionalInterfaces", stated or _VERSION_OF_URL),
    ]
    interfaces = list(dict.fromkeys(filter(None, found)))
    if not interfaces:
        card.warn("the card gives no url to call")
    return interfaces


def _listed(card: CardSection, key: str, assumed_version: str) -> list[Interface]:
    interfaces = []
    for entry, path in card.entries(key):
        if interface := _interface(card.child(entry, path), assumed_version):
            interfaces.append(interface)
        else:
            card.warn(f"{path} has no url, and is left out")
    return interfaces


def _interface(section: CardSection, assumed_version: str) -> Interface | None:
    url = section.text("url")
    if url is None:
        return None
    binding = section.text("protocolBinding", "preferredTransport", "transport") or _DEFAULT_BINDING
    if "://" not in url and binding != "GRPC":  # a gRPC address may be a bare host:port
        section.warn(f"the url {url!r} is not absolute")
    version = section.read(major_minor, "protocolVersion") or assumed_version
    return Interface(url, binding, version, section.text("tenant"))
