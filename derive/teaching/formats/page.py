"""A document as one HTML page that needs no network: MathML, inline SVG and a short script."""

from functools import lru_cache

from latex2mathml.converter import convert
from markupsafe import Markup

from derive.formula.tree import Node
from derive.teaching.document import Document, Prose
from derive.teaching.formats import drawing
from derive.teaching.formats.latex_maths import DISPLAYED, INLINE
from derive.teaching.formats.templating import template


def render(document: Document) -> str:
    return template("page.html.jinja").render(
        document=document,
        prose=_prose,
        displayed=_displayed,
        relation=lambda name: _mathml(DISPLAYED.signs[name]),
        svg=lambda plot: Markup(drawing.svg(plot)),
    )


@lru_cache(maxsize=1024)
def _mathml(latex: str, is_displayed: bool = False) -> Markup:
    opening = '<math displaystyle="true">' if is_displayed else "<math>"
    return Markup(opening + convert(latex).partition(">")[2])


def _displayed(tree: Node) -> Markup:
    """Browsers do not break MathML, so each piece is an element of its own."""
    first, *rest = DISPLAYED.pieces(tree)
    return Markup().join(_mathml(piece, True) for piece in (first, *("{}" + r for r in rest)))


def _prose(words: Prose) -> Markup:
    return Markup().join(w if isinstance(w, str) else _mathml(INLINE.text(w)) for w in words)
