"""The one renderer of pages and charts. Any text that it is given stays text."""

from collections.abc import Iterable
from html import escape
from typing import TypeAlias

from ...model.text import printable

_CHILDLESS = frozenset({"meta", "rect", "line", "circle", "polyline", "polygon"})
_STYLE = """
:root { color-scheme: light dark; --line: #8884; --blue: #2f81f7; --orange: #d9730d; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere; print-color-adjust: exact; }
h1 { margin-bottom: 0; } h2 { margin: 2.2rem 0 .4rem; } p { margin: .4rem 0; }
.quiet, small { opacity: .75; }
@media (max-width: 40rem) { h1 { font-size: 1.4rem; } h2 { font-size: 1.2rem; } }"""
# Should an id ever get past the escaping, the browser would still run and fetch nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class Markup(str):
    """What has been rendered, and is not escaped again."""


Content: TypeAlias = "str | Iterable[Content]"


def element(tag: str, *content: Content, **attributes: float | str) -> Markup:
    """An attribute's underscores become hyphens, and a trailing one (`class_`) is dropped."""
    written = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{_attribute(value)}"'
        for name, value in attributes.items()
        if value != ""
    )
    inner = _rendered(content)
    is_closed = tag in _CHILDLESS and not inner
    return Markup(f"<{tag}{written}/>" if is_closed else f"<{tag}{written}>{inner}</{tag}>")


def lines(parts: Iterable[Content]) -> Markup:
    return Markup("\n".join(["", *map(_rendered, parts), ""]))


def page(title: str, style: str, body: Iterable[Content]) -> str:
    parts = [
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", title),
        element("style", Markup(_STYLE + style)),
        element("h1", title),
        *body,
    ]
    return f"<!DOCTYPE html>\n{element('html', lines(parts), lang='en')}\n"


def _rendered(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else escape(printable(content))
    return "".join(map(_rendered, content))


def _attribute(value: float | str) -> str:
    return escape(printable(value)) if isinstance(value, str) else f"{round(value, 2):g}"
