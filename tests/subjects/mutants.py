"""Faulty subjects, made by one random slip in a right one. Nothing here knows a rule's own step."""

import ast
import copy
import inspect
import textwrap
from typing import NamedTuple

from tests.subjects import adaptive, regression, sgd, storm
from tests.subjects.newer import base as newer

RIGHT = [
    *(sgd.SGD, sgd.ExecuTorch, sgd.Keras, sgd.Onnx, sgd.Tape, sgd.Autodiff),
    *(storm.Storm, storm.Caffe2, regression.Trainer),
    *(adaptive.Adam, adaptive.AdamW, adaptive.Adagrad, adaptive.RMSprop),
    *(newer.NAdam, newer.RAdam, newer.Adamax, newer.Adadelta),
    *(newer.Lion, newer.Lamb, newer.Adafactor, newer.Muon),
]
_PLUMBING = {"__init__", "configure", "save", "load", "state", "working_format", "held"}
_PLUMBING |= {"n", "read", "write", "kept", "present", "fresh"}
_FLAGS = {"nesterov", "maximize", "amsgrad", "centered", "decoupled_weight_decay"}
_COUNTS = {"t", "step", "ns_steps"}
_OPERATORS = [ast.Add, ast.Sub, ast.Mult, ast.Div]


class Mutant(NamedTuple):
    subject: type
    slip: str


def mutant_of(right, rng):
    """It may crash, or be right after all."""
    names = [n for n, x in inspect.getmembers(right, inspect.isfunction) if n not in _PLUMBING]
    # The loop over the parameters is left alone: nearly every slip there leaves them as they were.
    names = [name for name in names if name not in ("step", "visit") or name in vars(right)]
    sources = {name: textwrap.dedent(inspect.getsource(getattr(right, name))) for name in names}
    trees = {name: ast.parse(text) for name, text in sources.items() if "super()" not in text}
    options = list(inspect.signature(right).parameters)[1:]
    # Every place is as likely as any other, however many slips it allows.
    places = [
        (name, node, slips)
        for name, tree in trees.items()
        for node in ast.walk(tree)
        if (slips := _slips(node, _variables(tree), options))
    ]
    name, node, slips = rng.choice(places)
    wrong = rng.choice(slips)
    slip = f"{right.__name__}.{name}: `{ast.unparse(wrong)}` for `{ast.unparse(node)}`"
    slip += f" in line {node.lineno}"
    scope = dict(getattr(right, name).__globals__)
    exec(ast.unparse(_Replacing(node, wrong).visit(trees[name])), scope)
    return Mutant(type(right.__name__, (right,), {name: scope[name]}), slip)


def _variables(tree):
    assigned = [
        x.id
        for x in ast.walk(tree)
        if isinstance(getattr(x, "ctx", 0), ast.Store) and hasattr(x, "id")
    ]
    return sorted({*(x.arg for x in tree.body[0].args.args), *assigned} - {"self", "state"})


def _slips(node, variables, options):
    match node:
        case ast.BinOp(left, ast.Pow(), right):
            return [left, ast.BinOp(left, ast.Mult(), right)]
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            others = [ast.BinOp(left, x(), right) for x in _OPERATORS if x is not type(operator)]
            return [left, right, ast.BinOp(right, operator, left), *others]
        case ast.UnaryOp(ast.USub() | ast.Not(), operand):
            return [operand]
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            return [ast.Constant(x) for x in (number + 1, number - 1, 2 * number, number / 2)]
        case ast.Name(name, ast.Load()) if name in variables:
            others = [ast.Name(each) for each in variables if _may_stand_for(each, name)]
            return [*others, ast.UnaryOp(ast.USub(), node), _call("abs", node)]
        case ast.Attribute(ast.Name("self"), name, ast.Load()) if name in options:
            return [
                ast.Attribute(node.value, each) for each in options if _may_stand_for(each, name)
            ]
        case ast.IfExp(test, body, orelse):
            return [body, orelse, ast.IfExp(test, orelse, body)]
        case ast.Compare(left, [ast.Gt() | ast.GtE() | ast.Eq()], rights):
            return [ast.Compare(left, [x()], rights) for x in (ast.Lt, ast.GtE, ast.NotEq)]
        case ast.Call(function, arguments, keywords) if arguments:
            return [*arguments[:2], ast.Call(function, arguments[::-1], keywords)]
        case ast.If(_, body):
            return [ast.Pass(), ast.If(ast.Constant(True), body, [])]
        case ast.Assign() | ast.AugAssign():
            return [ast.Pass()]
    return []


def _may_stand_for(name, other):
    """Nobody takes a flag or a count for a number."""
    return name != other and all((name in kind) == (other in kind) for kind in (_FLAGS, _COUNTS))


def _call(name, argument):
    return ast.Call(ast.Name(name), [argument], [])


class _Replacing(ast.NodeTransformer):
    def __init__(self, node, wrong):
        self.node, self.wrong = node, wrong

    def visit(self, node):
        return copy.deepcopy(self.wrong) if node is self.node else self.generic_visit(node)
