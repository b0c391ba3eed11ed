"""The templates of this package."""

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("rl2mcu.host.platformio"),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
)


def render(output: str, **context: object) -> str:
    return _TEMPLATES.get_template(f"{output}.j2").render(context)
