"""Runs the code in `steplaw.rules` on an arithmetic that writes down what is done to it."""

from dataclasses import dataclass

from steplaw.numbers.arithmetic import Arithmetic
from steplaw.rules import BUILT_IN, regression, storm, storm_caffe2
from steplaw.rules.common import decayed_before, loss_gradient
from steplaw.rules.options import lift
from tools.pages.glossary import STATE

BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "neg": 3, "^": 4}  # names and calls bind tightest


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

    def __truediv__(self, other):
        return call("/", self, other)


def term(value):
    return value if isinstance(value, Term) else Term(str(value))


def call(head, *operands):
    return Term(head, tuple(map(term, operands)))


class Reals(Arithmetic):
    """Shows what a rule means."""

    scalar = staticmethod(term)

    def sqrt(self, x):
        return call("sqrt", x)

    def inverse_cbrt(self, x):
        return call("^", x, "(-1/3)")

    def power(self, base, exponent):
        return call("^", base, exponent)

    def maximum(self, x, y):
        return call("max", x, y)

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
        return call("narrow", x)


def assignments(results, intermediates):
    """A line for each result, after a line for each named term that it is built from."""
    names = {value: name for name, value in reversed([*intermediates.items(), *results.items()])}
    lines = {}

    def operand(x, least=0):
        if x.operands and x in names:
            lines[names[x]] = spelled(x)
            return names[x]
        return f"({spelled(x)})" if BINDING.get(x.head, 5) < least else spelled(x)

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
    return lift(rule.options_type, {name: name for name in names}, term)


def trace_cell(rule, ar, on, first):
    o, p, g = symbolic(rule, on), Term("p"), Term("g")
    state = {name: Term(STATE[name].symbol) for name in rule.state_of_kind("like_param")}
    stepped = rule.step(ar, o, p, g, {} if first else state, 1 if first else Term("t"))
    results = {f"{STATE[n].symbol}'": x for n, x in stepped.state.items() if x != state[n]}
    if stepped.grad not in (None, g):
        results["g'"] = stepped.grad
    named = {}
    if "decay" in o.chosen:
        named = {"d": loss_gradient(ar, o, p, g), "q": decayed_before(ar, o, p)}
    elif rule.name == "sgd.onnx":
        named["d"] = ar.multiply_add(o.norm_coefficient, p, g)
    elif rule.name == "sgd.keras" and o.weight_decay:
        named["q"] = p - p * o.weight_decay * o.learning_rate
    return results | {"p'": stepped.param}, named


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


TRACERS = {"storm": trace_storm, "storm.caffe2": trace_caffe2, "regression": trace_regression}


def traced(rule, ar, on=(), first=False):
    """The rule's step as {name: formula}, with the options in `on` switched on."""
    return assignments(*TRACERS.get(rule, trace_cell)(BUILT_IN[rule], ar, on, first))
