"""Writes a table as Markdown, in which users' text stays text."""

import re
from collections.abc import Sequence

from tfa_monitor.report.table import Table
from tfa_monitor.wording import printable

# An underscore within a word is no emphasis, so `learning_rate` stays readable as source.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def as_markdown(table: Table) -> str:
    """Formats a pipe table, with its title and caption below it."""
    rule = "|---" * len(table.header) + "|"
    caption = _escape(f"{table.title}. {table.caption}")
    return "\n".join([_row(table.header), rule, *map(_row, table.rows), "", caption])


def _row(row: Sequence[str]) -> str:
    return f"| {' | '.join(map(_escape, row))} |"


def _escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(text))
