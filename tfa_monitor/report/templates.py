"""Fills the HTML templates, escaping all that it is given."""

from functools import cache
from typing import Any

import jinja2


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("tfa_monitor.report", "html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )


def render(name: str, **values: Any) -> str:
    return _templates().get_template(name).render(**values)
