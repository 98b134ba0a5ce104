"""Runs the code in `steplaw.rules` on an arithmetic that writes down what is done to it."""

from dataclasses import dataclass
from math import inf

from steplaw.numbers.arithmetic import Arithmetic
from steplaw.rules import (
    BUILT_IN,
    nadam,
    radam,
    regression,
    storm,
    storm_caffe2,
)
from steplaw.rules.common import bias_correction, decayed_before, loss_gradient
from steplaw.rules.options import lift
from tools.pages.glossary import state_piece

BINDING = {">": 1, "+": 2, "-": 2, "*": 3, "/": 3, "neg": 4, "^": 5}
TIGHTEST = 6  # names and calls


@dataclass(frozen=True)
class Term:
    head: str
    operands: tuple = ()

    def __neg__(self):
        return Term("neg", (self,))

    def __add__(self, other):
        return call("+", self, other)

    def __sub__(self, other):
        return call("-", self, other)

    def __mul__(self, other):
        return call("*", self, other)

    def __rmul__(self, other):
        return call("*", other, self)

    def __truediv__(self, other):
        return call("/", self, other)


def term(value):
    return value if isinstance(value, Term) else Term(str(value))


def call(head, *operands):
    return Term(head, tuple(map(term, operands)))


class Reals(Arithmetic):
    """Shows what a rule means."""

    scalar = staticmethod(term)

    def __init__(self):
        self.kept_terms = []  # in order: these are the intermediates that deserve a name

    def kept(self, x, at_most=inf):
        self.kept_terms.append(x)
        return x

    def sqrt(self, x):
        return call("sqrt", x)

    def inverse_cbrt(self, x):
        return call("^", x, "(-1/3)")

    def power(self, base, exponent):
        return call("^", base, exponent)

    real_power = power

    def maximum(self, x, y):
        return call("max", x, y)

    def absolute(self, x):
        return call("abs", x)

    def sign(self, x):
        return call("sign", x)

    def select(self, test, if_positive, otherwise):
        is_positive = call(">", *test.operands) if test.head == "-" else call(">", test, 0)
        return call("where", is_positive, if_positive, otherwise)

    def sum(self, terms):
        return call("sum", *terms)

    def multiply_add(self, a, x, y):
        return y - a.operands[0] * x if a.head == "neg" else y + a * x

    def add_products(self, a, x, b, y):
        return a * x + (y if b == self.one else b * y)

    def lerp(self, start, end, weight):
        return start + weight * (end - start)


class Operations(Reals):
    """Shows the operations whose rounding a profile chooses."""

    def multiply_add(self, a, x, y):
        return call("mad", a, x, y)

    def add_products(self, a, x, b, y):
        return call("mad2", a, x, b, y)

    def lerp(self, start, end, weight):
        return call("lerp", start, end, weight)

    def wide(self, x):
        return call("wide", x)

    def narrow(self, x):
        return call("narrow", x) if x.operands else x


def assignments(results, intermediates):
    """A line for each result, after a line for each named term that it is built from."""
    names = {value: name for name, value in reversed([*intermediates.items(), *results.items()])}
    lines = {}

    def operand(x, least=0):
        if x.operands and x in names:
            lines[names[x]] = spelled(x)
            return names[x]
        return f"({spelled(x)})" if BINDING.get(x.head, TIGHTEST) < least else spelled(x)

    def spelled(x):
        if x.head == "neg":
            return "-" + operand(x.operands[0], BINDING["neg"])
        if binding := BINDING.get(x.head):
            left, right = operand(x.operands[0], binding), operand(x.operands[1], binding + 1)
            return f"{left}^{right}" if x.head == "^" else f"{left} {x.head} {right}"
        return f"{x.head}({', '.join(map(operand, x.operands))})" if x.operands else x.head

    for name, value in results.items():
        lines.setdefault(name, operand(value))
    return lines


def symbolic(rule, on):
    """Options under their own names: those that the step always takes, and those in `on`."""
    names = [o.name for o in rule.options if o.name in on or not (o.is_flag or o.none_when_off)]
    assert set(names) >= set(on), f"{rule.name} lacks one of {on}"
    values = {name: 1 if rule.option(name).is_count else name for name in names}
    return lift(rule.options_type, values, term)


def trace_cell(rule, ar, on, first):
    o, p, g, t = symbolic(rule, on), Term("p"), Term("g"), 1 if first else Term("t")
    names = *rule.state_of_kind("like_param"), *rule.small_state
    state = {name: Term(state_piece(rule.name, name).symbol) for name in names}
    stepped = rule.step(ar, o, p, g, {} if first else state, t)
    results = {f"{state[n].head}'": x for n, x in stepped.state.items() if x != state[n]}
    if stepped.grad not in (None, g):
        results["g'"] = stepped.grad
    named = {}
    if "decay" in o.chosen:
        named = {"d": loss_gradient(ar, o, p, g), "q": decayed_before(ar, o, p)}
    elif rule.name == "sgd.onnx":
        named["d"] = ar.multiply_add(o.norm_coefficient, p, g)
    elif rule.name == "sgd.keras" and o.weight_decay:
        named["q"] = p - p * o.weight_decay * o.learning_rate
    results["p'"] = stepped.param
    if rule.name in INTERMEDIATES:
        named |= INTERMEDIATES[rule.name](ar, o, t, results, named.get("d"))
    return results, named


def of_nadam(ar, o, t, results, slope):
    root = ar.sqrt(results["v'"] / bias_correction(ar, o.beta2, t)) + o.eps
    return {
        "mu": nadam.momentum_at(ar, o, t),
        "mu_next": nadam.momentum_at(ar, o, t + 1),
        "root": root,
    }


def of_radam(ar, o, t, results, slope):
    limit, rho = ar.kept_terms
    c1, c2 = (bias_correction(ar, beta, t) for beta in (o.beta1, o.beta2))
    return {
        "limit": limit,
        "rho": rho,
        "r": radam.rectification(ar, o, t)[1],
        "move": results["m'"] / c1 * o.lr,
        "adaptive": ar.one / (ar.sqrt(results["v'"]) + o.eps) * ar.sqrt(c2),
    }


def of_adadelta(ar, o, t, results, slope):
    return {"delta": ar.sqrt(Term("w") + o.eps) / ar.sqrt(results["v'"] + o.eps) * slope}


INTERMEDIATES = {
    "nadam": of_nadam,
    "radam": of_radam,
    "adadelta": of_adadelta,
}


def trace_storm(rule, ar, on, first):
    p, g, h, d, total = map(Term, "pghdS")
    o = symbolic(rule, on)
    schedule = storm.schedule(ar, o, total, ar.total(g * g))
    stepped = storm.move(ar, schedule, p, g, h, {} if first else {"estimate": d})
    results = {"S'": schedule.grad_sq_sum, "eta'": schedule.step_size}
    results |= {"d'": stepped.state["estimate"], "p'": stepped.param}
    return results, {"eta": storm.step_size(ar, o, total), "a": schedule.momentum_weight}


def trace_caffe2(rule, ar, on, first):
    p, g, m, total = map(Term, "pgmS")
    schedule = storm_caffe2.schedule(ar, symbolic(rule, on), total, ar.total(g * g))
    stepped = storm_caffe2.move(ar, schedule, p, g, {"moment": m})
    results = {"S'": schedule.grad_sq_sum, "rate": schedule.rate, "alpha": schedule.alpha}
    return results | {"m'": stepped.state["moment"], "p'": stepped.param}, {}


def trace_regression(rule, ar, on, first):
    """Two coordinates and two owners."""
    w, a, x = ([Term(f"{letter}{i}") for i in range(2)] for letter in "wax")
    shares = [regression.Share([w[i]], [a[i]]) for i in range(2)]
    o, y, results = symbolic(rule, on), Term("y"), {}
    for i, share in enumerate(regression.step(ar, o, shares, [[0], [1]], x, y)):
        results |= {f"a{i}'": share.accumulators[0], f"w{i}'": share.weights[0]}
    r = w[0] * x[0] + w[1] * x[1] - y
    return results, {"r": r, "g0": r * x[0], "g1": r * x[1]}


TRACERS = {
    "storm": trace_storm,
    "storm.caffe2": trace_caffe2,
    "regression": trace_regression,
}


def traced(rule, ar, on=(), first=False):
    """The rule's step as {name: formula}, with the options in `on` switched on."""
    return assignments(*TRACERS.get(rule, trace_cell)(BUILT_IN[rule], ar, on, first))
