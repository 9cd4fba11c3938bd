"""Prints docs/api.md from the docstrings, as Markdown that reads well without a site."""

import inspect
import re
import textwrap

import tfa_monitor
from tfa_monitor.report.compare import Comparison

ARGUMENT = re.compile(r"^(\w+(?:, \w+)*): ", re.MULTILINE)
HEAD = """# API reference

Every public name, from its docstring. `make docs` writes this page. The names in `tfa_monitor` come
first; import the others from `tfa_monitor.adapters`, `tfa_monitor.sinks` and `tfa_monitor.plots`.
"""


def prose(thing):
    text = inspect.cleandoc(thing.__doc__ or "")
    return ARGUMENT.sub(lambda match: f"- `{match[1].replace(', ', '`, `')}`: ", text)


def signature(name, thing):
    if inspect.isclass(thing) and not inspect.isfunction(thing.__init__):
        return ""
    shown = []
    for parameter in inspect.signature(thing).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(s[0] == "*" for s in shown):
            shown.append("*")
        default = "" if parameter.default is parameter.empty else f"={written(parameter.default)}"
        if parameter.name != "self":
            shown.append(
                "*" * (parameter.kind is parameter.VAR_POSITIONAL) + parameter.name + default
            )
    call = textwrap.fill(f"{name}({', '.join(shown)})", 90, subsequent_indent="    ")
    return f"```text\n{call}\n```"


def written(default):
    """An option as one would write it, with only the fields that differ from its defaults."""
    fields = getattr(default, "__dataclass_fields__", None)
    if fields is None:
        return "{}" if repr(default) == "<factory>" else repr(default)
    own = {k: v for k, v in vars(default).items() if v and v != fields[k].default}
    return f"{type(default).__name__}({', '.join(f'{k}={v!r}' for k, v in own.items())})"


def section(level, name, thing, *, callable_by_user=True):
    function = getattr(thing, "fget", None) or getattr(thing, "func", thing)
    call = signature(name, thing) if callable(thing) and callable_by_user else ""
    yield "\n\n".join(filter(None, [f"{'#' * level} `{name}`", call, prose(function)])) + "\n"
    own = [k for k in getattr(thing, "__mro__", ()) if k.__module__.startswith("tfa_monitor")]
    for member, part in {k: v for kind in own[::-1] for k, v in vars(kind).items()}.items():
        is_api = inspect.isfunction(part) or hasattr(part, "fget") or hasattr(part, "attrname")
        if is_api and not member.startswith("_"):
            yield from section(level + 1, f"{name}.{member}", part)


def reference():
    parts = [HEAD]
    for name in sorted(tfa_monitor.__all__, key=lambda name: (name != "Monitor", "Error" in name)):
        parts += section(2, name, getattr(tfa_monitor, name))
        if name == "compare":
            parts += section(2, "Comparison", Comparison, callable_by_user=False)
    for module in ("adapters", "sinks", "plots"):
        for name in getattr(tfa_monitor, module).__all__:
            thing = getattr(getattr(tfa_monitor, module), name)
            parts += section(2, f"{module}.{name}", thing, callable_by_user=name != "Sink")
    return "\n".join(parts)


if __name__ == "__main__":
    print(reference(), end="")
