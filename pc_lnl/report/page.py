"""Pieces of HTML. Every argument that is plain text is escaped."""

import base64
import html
import io
from collections.abc import Iterable, Mapping, Sequence

from matplotlib.figure import Figure

from tfrecords_tools.inspection.pictures import save_png

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1b1f24; background: white;
       max-width: 960px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.5em } h2 { margin: 1.8em 0 0.2em; font-size: 1.2em }
p, figcaption, dt { color: #57606a } img { max-width: 100% }
dl, .gallery { display: flex; flex-wrap: wrap; gap: 1em 2.5em } dd { margin: 0; font-size: 1.7em }
figure { margin: 0; width: 200px; font-size: 0.85em } figcaption b { color: #1b1f24 }
table { border-collapse: collapse } th { text-align: left; border-bottom: 1px solid #d0d7de }
td, th { padding: 0.1em 1.5em 0.1em 0; font-variant-numeric: tabular-nums }
progress { width: 9em; margin-right: 0.6em; accent-color: #2f6fb2 }
"""


class Markup(str):
    """Text that is already HTML."""


def tag(name: str, *children: object, attributes: str = "") -> Markup:
    """An element. Children that are not `Markup` become text."""
    inner = "".join(c if isinstance(c, Markup) else html.escape(str(c)) for c in children)
    return Markup(f"<{f'{name} {attributes}'.strip()}>{inner}</{name}>\n")


def document(title: str, parts: Iterable[Markup]) -> str:
    """A whole page, which may load nothing and run nothing."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    head = Markup(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}"><style>{_STYLE}</style>'
    )
    body = tag("body", tag("h1", title), *parts)
    whole = tag("html", tag("head", head, tag("title", title)), body, attributes='lang="en"')
    return "<!doctype html>\n" + whole


def headline(measures: Mapping[str, str]) -> Markup:
    """A row of large figures, each under its name."""
    return tag("dl", *(tag("div", tag("dt", k), tag("dd", v)) for k, v in measures.items()))


def section(title: str, explanation: str, *content: Markup) -> Markup:
    """A heading, a sentence or two, and what they describe."""
    return tag("section", tag("h2", title), tag("p", explanation), *content)


def image(figure: Figure, description: str) -> Markup:
    """A figure, embedded."""
    save_png(figure, png := io.BytesIO(), dpi=150)
    source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    width = round(100 * figure.get_figwidth())
    return Markup(f'<img alt="{html.escape(description)}" width="{width}" src="{source}">')


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    """A table of text and `Markup`."""
    lines = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("table", tag("tr", *(tag("th", cell) for cell in header)), *lines)


def bar(share: float) -> Markup:
    """A share from 0 to 1, as a bar and a percentage."""
    return Markup(tag("progress", attributes=f'value="{share:.4f}"') + f"{share:.1%}")
