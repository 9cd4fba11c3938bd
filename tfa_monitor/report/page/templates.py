"""Fills the HTML templates, escaping all that it is given."""

import base64
import hashlib
from functools import cache

import jinja2


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tfa_monitor.report", "html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["script_hash"] = _script_hash
    return environment


def render(name: str, **values: object) -> str:
    """Fills the template `name` of report/html/."""
    return _environment().get_template(name).render(**values)


def _script_hash(script: str) -> str:
    """Names a script for the page's content security policy, which lets no other run."""
    return f"sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}"
