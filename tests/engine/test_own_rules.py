"""One file is enough for a rule, and it works wherever a rule's name does."""

import json
from dataclasses import replace
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import steplaw
from steplaw import Option, Rule, Stepped
from steplaw.cli import main
from steplaw.optim.reference import reference_class
from steplaw.rules.lookup import rule_named
from steplaw.vectors import schema_text
from tests.pairs import in_turn
from tests.protocol.speaker import results_of
from tests.subjects.newer.base import widened

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
LION, KERNELS = f"{EXAMPLES}/lion.py:LION", f"{EXAMPLES}/my_lion.py"


def test_the_example_is_short_and_uses_public_names_only():
    lines = (EXAMPLES / "lion.py").read_text().splitlines()
    assert len(lines) <= 40
    assert [line for line in lines if "import" in line] == [
        "from steplaw import Option, Rule, Stepped"
    ]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "float64"])
def test_a_right_kernel_passes(dtype):
    report = steplaw.check(
        LION, f"{KERNELS}:MyLion", dtype=dtype, case=None if dtype == "float32" else "accuracy"
    )
    assert report.conforms and report.resolution < 0.05, str(report)
    assert "no independent spec" in str(report)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["DecayInsideSign", "OneBeta", "ZeroIsPositive"])
def test_a_wrong_kernel_fails_on_a_small_case(kernel):
    case = "behaviour/zero-gradients" if kernel == "ZeroIsPositive" else "rule"
    report = steplaw.check(LION, f"{KERNELS}:{kernel}", case=case)
    assert report.failures and "shape" not in " ".join(report.failures[0].inputs)


@pytest.mark.slow
def test_identify_tries_it():
    found = steplaw.identify(f"{KERNELS}:MyLion", rules=[LION])
    assert found and found.arguments == (LION,)


@pytest.mark.slow
def test_it_gives_vectors(capfd):
    assert main(["vectors", LION]) == 0
    file = json.loads(capfd.readouterr().out)
    jsonschema.validate(file, json.loads(schema_text()))
    assert file["rule"] == LION and "weight-decay-ignored" in file["faults"]


def test_its_cases_are_verified_only_if_the_user_names_its_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["cases", LION, "--case", "rule", "-o", "cases"]) == 0
    rule = rule_named(LION)
    Path("results").write_text(results_of(rule, reference_class(rule), Path("cases").read_text()))
    assert main(["verify", "cases", "results"]) == 2
    assert f"give --rule {LION}" in capsys.readouterr().err
    assert main(["verify", "cases", "results", "--rule", LION]) == 0


test_it_in_the_plugin = steplaw.conformance_tests(LION, f"{KERNELS}:MyLion", case="rule")


@pytest.mark.parametrize(
    ("old", "new", "line", "why"),
    [
        ("ar.sign(o.beta1 * m + (1 - o.beta1) * g)", "1 if m > 0 else -1", 8, "must not compare"),
        ("ar.sign(o.beta1 * m + (1 - o.beta1) * g)", "g or m", 8, "must not branch"),
        ('state.get("exp_avg"', 'state.get("avg"', 7, "'avg' is not declared"),
        ('{"exp_avg": o.beta2', '{"avg": o.beta2', 10, "'avg' is not declared"),
        ("o.weight_decay)", "o.decay)", 9, "no attribute 'decay'"),
        ("return Stepped(p, {", "return (p, {", 10, "must return Stepped"),
        ('"[0, 1)"', '"0 to 1"', 17, "no interval"),
        ('"[0, 1)"', '"[0, one)"', 17, "one"),
        ('"beta1", 0.9,', '"betas", (0.9, 0.99),', 17, "give each its own Option"),
        ('"beta1", 0.9,', '"beta1", "0.9",', 17, "must be a number"),
        ('"beta1", 0.9,', '"beta1", 0.9, dyadic=0.5,', 17, "must list numbers"),
        ('Option("weight_decay", 0.0)', '"weight_decay"', 13, "must list Option"),
        ('{"exp_avg": "like_param"}', '["exp_avg"]', 13, "must be dictionaries"),
        ("step=step", 'step=step, choices={"form": "ab"}', 13, "must list its values"),
        ("step=step", "step=step, ranks=2", 13, "ranks must list"),
        ("o.lr * direction", "(o.lrr if t > 5 else o.lr) * direction", 9, "no attribute 'lrr'"),
        ("p = p *", "p = (p if t < 3 else 1 / (t - 3)) *", 9, "ZeroDivisionError"),
        ('get("exp_avg"', 'get("exp_avg" if t < 3 else "avg"', 7, "'avg' is not declared"),
        ("return Stepped(", "return p if t > 3 else Stepped(", 10, "must return Stepped"),
    ],
)
def test_a_mistake_is_given_with_its_line(old, new, line, why, tmp_path):
    (tmp_path / "rule.py").write_text((EXAMPLES / "lion.py").read_text().replace(old, new))
    with pytest.raises(steplaw.CheckError, match=rf"rule.py.*line {line}: .*{why}"):
        steplaw.check(f"{tmp_path}/rule.py:LION", f"{KERNELS}:MyLion")


def normalized(ar, o, p, g, state, t):
    norm = ar.sqrt(ar.total(g * g))
    return Stepped(p - o.lr * g / (norm + o.eps), {})


def factored(ar, o, p, g, state, t):
    rows = state.get("rows", ar.zero) + ar.mean_along(g**2, -1)
    return Stepped(p - o.lr * g / (ar.sqrt(rows) + o.eps), {"rows": rows})


def preconditioned(ar, o, p, g, state, t):
    return Stepped(p - o.lr * ar.matrix_product(ar.matrix_product(g, ar.transposed(g)), g), {})


OPTIONS = [Option("lr"), Option("eps", 1e-3)]
TENSOR_RULES = {
    "norm": (
        Rule("norm", options=OPTIONS, step=normalized),
        lambda g, eps, s: g / (np.sqrt(widened(g * g).sum()) + eps),
        lambda g, eps, s: g / (np.sqrt((g * g).sum(-1, keepdims=True)) + eps),
    ),
    "factored": (
        Rule("rows", options=OPTIONS, step=factored, state={"rows": "reduced"}, ranks=(1, 2, 3)),
        lambda g, eps, s: g / (np.sqrt(s(widened(g * g).mean(-1, keepdims=True))) + eps),
        lambda g, eps, s: g / (np.sqrt(s((g * g).mean(0, keepdims=True))) + eps),
    ),
    "product": (
        Rule("product", options=OPTIONS, step=preconditioned, ranks=[2]),
        lambda g, eps, s: g @ (g.T @ g),
        lambda g, eps, s: g * g * g,
    ),
}


def kernel(direction):
    class Kernel:
        def __init__(self, params, lr, eps):
            self.params, self.lr, self.eps, self.sums = params, lr, eps, {}

        def step(self, grads):
            for index, (p, g) in enumerate(zip(self.params, grads, strict=True)):

                def summed(x, index=index):
                    self.sums[index] = self.sums.get(index, 0) + x
                    return self.sums[index]

                if g is not None and g.size:
                    p -= self.lr * direction(g, self.eps, summed)

    return Kernel


@pytest.mark.slow
@pytest.mark.parametrize("name", TENSOR_RULES)
def test_norms_factored_state_and_products_are_written_in_the_rule(name):
    rule, right, wrong = TENSOR_RULES[name]
    for subject in (kernel(right), reference_class(rule_named(rule))):
        assert steplaw.check(rule, subject, case="rule") and steplaw.check(
            rule, subject, case="bits"
        )
    assert not steplaw.check(rule, kernel(wrong), case="rule/later-steps/plain.0", shrink=False)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "dtype"), in_turn(TENSOR_RULES, ["bfloat16", "float64"]))
def test_such_a_kernel_passes_a_whole_check(name, dtype):
    rule, right, _ = TENSOR_RULES[name]
    report = steplaw.check(rule, kernel(right), dtype=dtype, quick=True)
    assert report.conforms, str(report)


def test_it_may_have_choices():
    def step(ar, o, p, g, state, t):
        return Stepped(p - o.lr * (ar.sign(g) if o.chosen["size"] == "one" else g), {})

    rule = replace(TENSOR_RULES["norm"][0], step=step, choices={"size": ("whole", "one")})
    signs = kernel(lambda g, eps, s: np.sign(g))
    assert steplaw.check(rule, signs, case="rule").dialect == ("norm", "--choose", "size=one")
    assert steplaw.check(rule, signs, case="rule", choices={"size": "one"})


def test_the_page_shows_the_example_as_it_is():
    code = (EXAMPLES / "lion.py").read_text().split("\n", 2)[2]
    assert code in EXAMPLES.with_name("own-rules.md").read_text()
