"""How an analysis says that the run holds nothing for it."""


class NoData(Exception):
    """The message finishes the sentence "Left out, because …": "no episode has finished"."""
