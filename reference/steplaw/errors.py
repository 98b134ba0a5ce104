"""The errors of the oracle's own."""

from traceback import TracebackException


class CheckError(ValueError):
    """The check could not be made. A subject that is merely wrong gets a report instead."""


class WrongRuleError(CheckError):
    """The subject cannot take this rule's inputs, though it may take another's."""


class CannotStepError(CheckError):
    """The subject raises before it has taken a single step."""


def words_of(error: BaseException) -> str:
    """The type and the message of someone else's exception, whose `__str__` may itself raise."""
    return f"{type(error).__name__}: {TracebackException.from_exception(error)}".removesuffix(": ")
