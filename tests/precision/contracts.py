import steplaw


def contract_of(words):
    return dict(word.split("=") for word in words.split())


def check(subject, words=None, **how):
    """Under the subject's own contract, or another."""
    precision = contract_of(subject.keeps if words is None else words)
    given = {name: getattr(subject, name, None) for name in ("dtype", "mix")}
    how = given | {"dtype": given["dtype"] or "bfloat16", "quick": True} | how
    return steplaw.check(getattr(subject, "rule", "adamw"), subject, precision=precision, **how)
