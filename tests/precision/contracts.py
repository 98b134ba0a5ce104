import steplaw
from steplaw.numbers.formats import FORMATS
from tests.oracle.judging import fails


def contract_of(words):
    return dict(word.split("=") for word in words.split())


def check(subject, words=None, **how):
    """Under the subject's own contract, or another."""
    precision = contract_of(subject.keeps if words is None else words)
    given = {name: getattr(subject, name, None) for name in ("dtype", "mix")}
    how = given | {"dtype": given["dtype"] or "bfloat16", "quick": True} | how
    return steplaw.check(getattr(subject, "rule", "adamw"), subject, precision=precision, **how)


def breaks(subject, selection=None, words=None):
    contract = contract_of(subject.keeps if words is None else words)
    dtype, mix = getattr(subject, "dtype", "bfloat16"), FORMATS.get(getattr(subject, "mix", None))
    rule = getattr(subject, "rule", "adamw")
    return fails(rule, subject, dtype, selection, contract=contract, mix=mix, quick=True)
