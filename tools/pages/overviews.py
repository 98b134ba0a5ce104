"""Generated parts that span several rules."""

from pathlib import Path

from proofs.coverage import BOUND, Standing
from steplaw.judging.groupings import GROUPINGS, STORAGES
from steplaw.numbers.formats import FLOAT64
from steplaw.rules import BUILT_IN
from tests.reference.running import OPTIMIZERS, option_defaults, run
from tools.pages.figures import WEIGHT_SCALES, storm_errors
from tools.pages.formulas import Reals, traced
from tools.pages.markup import fenced, keywords, shown, table
from tools.pages.parts import RuleParts, aligned

SPEC = Path(__file__).parents[2] / "spec"
DIALECTS = ["sgd", "sgd.executorch", "sgd.onnx", "sgd.keras", "sgd.tape", "sgd.autodiff"]


def index():
    """Each rule is described by the title of its page."""
    rows = []
    for rule, optimizer in sorted(OPTIMIZERS.items()):
        title, _, _ = (SPEC / f"{rule}.md").read_text("utf-8").partition("\n")
        rows.append([f"[`{rule}`]({rule}.md)", title.partition(": ")[2], f"`{optimizer.__name__}`"])
    return table(["rule", "what it is", "class"], rows)


def frameworks_side_by_side():
    """For each rule that has named dialects, the table of its page."""
    parts = []
    for page in sorted({rule.page for rule in BUILT_IN.values() if rule.page != rule.name}):
        rows, _, _ = RuleParts(page).frameworks().rpartition("\n\n")
        parts += [f"## {page}", rows, f"[Its page]({page}.md#choices) explains the choices."]
    return "\n\n".join(parts)


def standing_of_the_bound():
    rows = [
        [f"[`{name}`](../reference/steplaw/bound/{name}.py)", *standing]
        for name, standing in BOUND.items()
    ]
    return table(["module", *Standing._fields], rows)


def dialect_formulas():
    blocks = []
    for rule in DIALECTS:
        on = option_defaults(rule).keys() & {"momentum", "dampening", "weight_decay"}
        first, *rest = aligned(traced(rule, Reals(), on))
        blocks.append("\n".join([f"{rule:16}{first}", *(" " * 16 + line for line in rest)]))
    return fenced(["\n\n".join(blocks)])


def translated(rule, options):
    """PyTorch's options under a dialect's names, or None if the dialect lacks one."""
    renamed = {
        "sgd.keras": {"lr": "learning_rate"},
        "sgd.onnx": {"momentum": "alpha", "weight_decay": "norm_coefficient"},
    }
    options = {renamed.get(rule, {}).get(name, name): value for name, value in options.items()}
    if rule == "sgd.onnx":
        options["beta"] = 1 - options.pop("dampening", 0)
        options["mode"] = "nesterov" if options.pop("nesterov", False) else "standard"
    return options if options.keys() <= option_defaults(rule).keys() else None


def dialect_outcome(rule, start, gradients, options):
    if (options := translated(rule, options)) is None:
        return "n/a"
    try:
        return shown(run(rule, start, gradients, options, FLOAT64)[-1].param)
    except ValueError:
        return "refused"


HALF = {"momentum": 0.5}
PROBES = [
    ("one plain step", 0, [1], {"lr": 1}),
    ("momentum", 0, [1, 1, 1], {"lr": 1, **HALF}),
    ("a falling learning rate", 0, [1, 1, 1], {"lr": [1, 0.5, 0], **HALF}),
    ("decay alone", 1, [0, 0], {"lr": 0.5, "weight_decay": 0.5}),
    ("decay with momentum", 1, [0, 0], {"lr": 0.5, "weight_decay": 0.5, **HALF}),
    ("dampening alone", 0, [1, 1], {"lr": 1, "dampening": 0.5}),
    ("Nesterov alone", 0, [1], {"lr": 1, "nesterov": True}),
    ("a negative learning rate", 0, [1], {"lr": -1}),
    ("an infinite p", float("inf"), [1], {"lr": 1}),
]


def dialect_probes():
    rows = [
        [
            f"{what}: {keywords({'p': start, 'g': gradients, **options})}",
            *(dialect_outcome(rule, start, gradients, options) for rule in DIALECTS),
        ]
        for what, start, gradients, options in PROBES
    ]
    return table(["run", *(f"`{rule.removeprefix('sgd') or rule}`" for rule in DIALECTS)], rows)


def muon_groupings():
    return (
        f"The search covers {len(GROUPINGS)} groupings, each with {len(STORAGES)} ways to "
        "store `X`. Each coefficient and each\nintermediate result may be rounded to the half "
        "format, or left in float32."
    )


def storm_against_caffe2():
    rows = [
        [
            str(c),
            f"{first} to {last}",
            *(f"{e[first - 1 : last].mean():.2g}" for e in storm_errors(c)),
        ]
        for c in WEIGHT_SCALES
        for first, last in [(1, 100), (101, 1000)]
    ]
    return table(["c", "mean over steps", "`storm`", "`storm.caffe2`", "one sample alone"], rows)
