"""An edit of a rule's step, as one would write it on paper."""

import ast
from collections.abc import Mapping

from steplaw.diagnosis.sites import Edits, expression

_ONLY_ROUNDING = ("narrow", "wide", "scalar", "kept", "converted", "option")
_UNSAID = ("ar", "o", "s")  # the arithmetic, the options and a schedule


def edit_in_words(edits: Edits) -> str:
    first, replaced = next(iter(edits)), {site.node: text for site, text in edits.items()}
    if edits[first] in ("True", "False"):
        always = "always" if edits[first] == "True" else "never"
        return f"it acts as if `{_written(first.node, {})}` {always} held"
    lines = dict.fromkeys(_line_of(x.statement, x.node, f"{x.function} = ") for x in edits)
    wrong, right = (
        "; ".join(label + _written(x, each) for label, x in lines) for each in (replaced, {})
    )
    return f"it computes `{wrong}` where the rule has `{right}`"


def _line_of(node: ast.AST, edited: ast.expr, label: str) -> tuple[str, ast.AST]:
    """The part that has the edit, with the name of what it gives."""
    parts: list[tuple[str, ast.AST]] = []
    match node:
        case ast.Assign([target], value):
            parts = [(f"{ast.unparse(target).strip('()')} = ", value)]
        case ast.If(test):
            parts = [("if ", test)]
        case ast.For(target, values):
            parts = [(f"for {ast.unparse(target)} in ", values)]
        case ast.Return(ast.expr() as value):
            parts = [(label, value)]
        case ast.Call(ast.Name("Stepped"), arguments):
            parts = list(zip(("p = ", "state = ", "g = "), arguments, strict=False))
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            parts = [(f"{key.value!s} = ", x) for key, x in pairs if isinstance(key, ast.Constant)]
        case ast.Tuple(values):
            names = label.removesuffix(" = ").split(", ")
            parts = [(f"{names[n % len(names)]} = ", value) for n, value in enumerate(values)]
    for name, part in parts:
        if any(each is edited for each in ast.walk(part)):
            return _line_of(part, edited, name)
    return label, node


def _written(node: ast.AST, replaced: Mapping[ast.expr, str]) -> str:
    text = ast.unparse(_Plainer().visit(_with_edits(node, replaced))).splitlines()[0]
    return text.replace(" is not None", " is on").replace(" is None", " is off")


def _with_edits(
    node: ast.AST, replaced: Mapping[ast.expr, str], it: ast.AST | None = None
) -> ast.AST:
    """A copy."""
    if isinstance(node, ast.expr) and node in replaced:
        return _with_edits(expression(replaced[node]), {}, node)
    if it and isinstance(node, ast.Name) and node.id == "it":
        return _with_edits(it, {})

    def copied(value: object) -> object:
        if isinstance(value, list):
            return list(map(copied, value))
        return _with_edits(value, replaced, it) if isinstance(value, ast.AST) else value

    fields = {name: copied(value) for name, value in ast.iter_fields(node)}
    return ast.copy_location(type(node)(**fields), node)


class _Plainer(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        match node:
            case ast.Call(ast.Attribute(ast.Name("state"), "get"), [ast.Constant(name), *_]):
                return ast.Name(f"old_{name!s}")
            case ast.Subscript(ast.Name("state"), ast.Constant(name)):
                return ast.Name(f"old_{name!s}")
            case ast.Call(ast.Attribute(_, name), [operand, *_]) if name in _ONLY_ROUNDING:
                return self.visit(operand)
            case ast.Attribute(ast.Name("ar" | "inner"), "zero" | "one" as name):
                return ast.Constant(int(name == "one"))
            case ast.Attribute(ast.Name(owner), name) if owner in _UNSAID:
                return ast.Name(name)
            case ast.Call():
                node.args = [x for x in node.args if getattr(x, "id", None) not in _UNSAID]
        return self.generic_visit(node)
