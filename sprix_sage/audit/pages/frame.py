"""What every page shares."""

import html
from collections.abc import Iterable

from ...model.text import printable

_STYLE = """
:root { color-scheme: light dark; --line: #8884; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere; }"""
# Should an id ever get past the escaping, the browser would still run and fetch nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def page(title: str, style: str, body: Iterable[str]) -> str:
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{text(title)}</title>\n<style>{_STYLE}{style}</style>",
            f"<h1>{text(title)}</h1>",
            *body,
            "</html>\n",
        ]
    )


def text(words: str) -> str:
    return html.escape(printable(words))
