"""Implementations for testing the oracle from outside. None of them imports steplaw.

They are written from the pages under spec/, apart from the oracle's table of known faults. Each
family has a readable right one with small hooks. Those in `right_*` round otherwise and must
conform; those in `wrong_*` override a hook to plant one fault, and must not.
"""

import inspect


def subjects_in(*modules):
    """The public classes that these modules define."""
    return [
        each
        for module in modules
        for name, each in vars(module).items()
        if inspect.isclass(each) and each.__module__ == module.__name__ and name[0] != "_"
    ]


def bare(subject):
    """The subject without its optional methods, but for those that its fault `needs`."""
    return bare_of(subject, *{"state", "save", "configure"} - set(subject.needs.split()))


def bare_of(subject, *methods):
    return type(subject.__name__, (subject,), dict.fromkeys(methods))


def mixed(mixin, subject):
    return type(mixin.__name__ + subject.__name__, (mixin, subject), {})
