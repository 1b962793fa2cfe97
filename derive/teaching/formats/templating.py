"""The templates of `templates/lessons`."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template


@cache
def template(name: str) -> Template:
    """LaTeX is full of braces, so its templates use <% %>, << >> and <# #>."""
    environment = Environment(
        loader=PackageLoader("derive.templates", "lessons"),
        undefined=StrictUndefined,
        autoescape=".html" in name or ".svg" in name,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    if ".tex" in name:
        environment = environment.overlay("<%", "%>", "<<", ">>", "<#", "#>")
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template(name)
