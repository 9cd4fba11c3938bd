"""Finds the exception that ended a run, in the text of those that wrap it."""

import re

_STACK = r"(?:[ \t].*\n|<stack traces unavailable>\n|\n)*"
_TENSORFLOW_OPENING = re.compile(
    r"(?P<kind>\w+): (?:Graph execution error:\s*|\{\{function_node .*?\}\} )"
    rf"(?:Detected at node .*\n{_STACK})*"
    r"(?:\d+ root error\(s\) found\.\s+\(0\) \w+: +)?"
    r"(?:Error in user-defined function .*? with iterator: \S+ )?"
)
# Unlike Python, TensorFlow leaves a line empty after the heading of a traceback. An
# exception that another was raised from may come before that heading.
_TENSORFLOW_ENDING = re.compile(
    r"(?P<traceback>(?:\n.*\n+The above exception was the direct cause .*\n+|\n)"
    r"Traceback \(most recent call last\):\n\n)|\n\t \[\[|\Z"
)
# A ParallelPyEnvironment's and AutoGraph's, which end with the exception that they stand for.
_QUOTES_A_TRACEBACK = re.compile(
    r"Exception: Traceback \(most recent call last\)|\w+: in user code:"
)
_FRAME = re.compile(r'^(?P<indent> +)File ".*", line \d+.*\n(?:(?P=indent) .*\n)*', re.MULTILINE)
_EXCEPTION = re.compile(r"(?:[\w<>]+\.)*(?P<without_module>\w+(?::.*|$))", re.DOTALL)


def cause_of(error: str) -> str:
    """Returns `Class: message` for what was first raised. An error that wraps none is unchanged."""
    if opening := _TENSORFLOW_OPENING.match(error):
        message, traceback, _ = _TENSORFLOW_ENDING.split(error[opening.end() :], maxsplit=1)
        # Only Python's exceptions begin with a class. An op's first word must not pass for one,
        # since an export keeps the class.
        is_from_python = traceback and _EXCEPTION.match(message)
        error = message if is_from_python else f"{opening['kind']}: {message}"
        error = error.strip().removesuffix(":")
    if _QUOTES_A_TRACEBACK.match(error):
        after_frames = _FRAME.split(error)[-1].strip()
        if exception := _EXCEPTION.match(after_frames):
            return exception["without_module"]
    return error
