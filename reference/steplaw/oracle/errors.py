"""The errors of the oracle's own."""


class CheckError(ValueError):
    """The check could not be made. A subject that is merely wrong gets a report instead."""


class WrongRuleError(CheckError):
    """The subject cannot take this rule's inputs, though it may take another's."""
