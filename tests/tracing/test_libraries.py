"""Other people's optimizers as formulas, and as rules."""

from pathlib import Path

import pytest

import steplaw
from steplaw.cli import main
from steplaw.loading import loaded
from steplaw.tracing.nodes import ON_NUMBERS
from steplaw.tracing.showing import confirmed
from steplaw.tracing.subject import subject_of
from tests.audit.optimizers import last, parameters, train
from tests.tracing.reading import read

torch = pytest.importorskip("torch")
pytest.importorskip("pytorch_optimizer")
pytest.importorskip("optax")
pytestmark = pytest.mark.live
TIMM = "tools.findings.timm_optim"
ELEMENTWISE = ["SGD", "Adam", "AdamW", "Adagrad", "RMSprop", "NAdam", "RAdam", "Adamax", "Adadelta"]


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_pytorchs_formulas_are_ours(name, foreach):
    shown = read(f"torch.optim:{name}", name.lower(), foreach=foreach)
    assert shown.is_same, str(shown)


@pytest.mark.parametrize("name", [name.lower() for name in ELEMENTWISE])
def test_each_other_dialect_is_different(name):
    rule = steplaw.rules.BUILT_IN[name]
    cls = getattr(torch.optim, rule.class_name)
    for choice, open_choice in rule.found_choices.items():
        for value in open_choice.values.keys() - {rule.chosen[choice]}:
            # These show only beside a missing gradient, or with options that PyTorch refuses.
            if choice != "count" and (name, choice) != ("sgd", "nesterov"):
                assert read(cls, name, {choice: value}).is_same is False, (choice, value)


def test_sameness_says_that_a_shared_count_was_not_compared():
    shown = read(torch.optim.Adagrad, "adagrad", {"count": "shared"})
    assert "A shared count shows only beside a missing gradient" in str(shown)


def test_sameness_says_what_a_trace_of_jax_may_not_show():
    assert "a branch on a size or a type may be unseen" in str(read("optax:adam", "adam"))


# Each port, with the optimizer that is its rule, and faults as changes to its text.
PORTS = {
    "Ademamix": (
        "pytorch_optimizer:AdEMAMix",
        [('"s", b3', '"s", b2'), ("self.alpha * ", ""), ("g) / (1 - b1**t)", "g)")],
    ),
    "ScheduleFree": (
        "pytorch_optimizer:ScheduleFreeAdamW",
        [
            ("1 / t if", "1 / (t + 1) if"),
            ("b1 * (1 - share)", "b1"),
            ("z - self.lr", "p - self.lr"),
        ],
    ),
    "Adopt": (
        "pytorch_optimizer:ADOPT",
        [
            (", t**0.25)", ", t**0.5)"),
            ('"m", b1, scaled', '"m", b2, scaled'),
            ("= g * g", "= abs(g)"),
        ],
    ),
    "AdaBelief": (
        "pytorch_optimizer:AdaBelief",
        [
            ("(g - m) ** 2", "g**2"),
            ("** 2) + self.eps", "** 2)"),
            ("(1 - self.lr * self", "(1 - self"),
        ],
    ),
    "Lars": (
        "pytorch_optimizer:LARS",
        [("p.ndim > 1", "p.ndim > 0"), (" + self.decay * size", ""), ("else 1)", "else 0)")],
    ),
    "Cautious": (
        f"{TIMM}:AdamWLegacy",
        [
            (" / max(agrees.mean(), 1e-3)", ""),
            ("np.sign(g) > 0", "np.sign(p) > 0"),
            ("m * agrees", "m"),
        ],
    ),
}


@pytest.mark.parametrize("port", PORTS)
def test_a_port_is_held_to_a_librarys_class_with_no_rule_written(port):
    optimizer, faults = PORTS[port]
    shown = read(optimizer, **{"caution": True} if port == "Cautious" else {})
    lines = str(shown).splitlines()
    assert len(lines) <= 12 and max(map(len, lines)) <= 100

    def conforms(old="", new=""):
        names, text = {}, (Path(__file__).parent / "ports.py").read_text()
        assert old in text
        exec(text.replace(old, new), names)
        how = {"quick": True, "shrink": False, "jobs": 0, "without": ["missing-gradients"]}
        return steplaw.check(shown.rule, names[port], **how)

    assert (report := conforms()).conforms, str(report)
    assert not any(conforms(*fault).conforms for fault in faults)


DOZEN = [
    *(f"pytorch_optimizer:{x}" for x in ("SGDW", "MADGRAD", "CAME", "Ranger", "DiffGrad")),
    *(f"{TIMM}:{x}" for x in ("AdamP", "Lars")),
    *(f"optax:{x}" for x in ("lamb", "rprop", "yogi", "radam", "contrib.dowg")),
]


def test_a_dozen_that_have_each_operation_are_read_and_replayed():
    used = set()
    for name in DOZEN:
        with loaded(name) as target:
            used |= {x.op for x in confirmed(subject_of(name, target, {})).nodes()}
    # No formula that is read from a library has these, or a matrix product. test_show.py does.
    only_of_the_count = {"exp", "log", "cos", "floor", "ceil", "floordiv"}
    assert used >= {*ON_NUMBERS, "total", "sum", "side", "size"} - only_of_the_count


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        (f"{TIMM}:Lamb", "its parameters affect each other"),
        ("pytorch_optimizer:Muon", "built on a list of real tensors"),
        ("pytorch_optimizer:StableSPAM", r"spam.py, line \d+: .* maximum over"),
        ("pytorch_optimizer:SPAM", r"spam.py, line \d+: it keeps"),
        ("optax:contrib.galore", r"_galore.py, line \d+: the operation svd"),
        ("optax:sm3", r"optax/_src/transform.py, line \d+: .* reduce_max"),
    ],
)
def test_a_refusal_gives_its_reason(name, reason):
    with pytest.raises(steplaw.CheckError, match=reason):
        read(name)


def test_an_optimizer_stands_for_a_rule_on_the_command_line(tmp_path, capsys):
    rule, port = "pytorch_optimizer:AdaBelief", f"{Path(__file__).parent}/ports.py:AdaBelief"
    assert main(["check", rule, port, "--case", "rule", "--without", "missing-gradients"]) == 0
    assert f"it was read from the code of {rule}, and shares" in capsys.readouterr().out
    assert main(["vectors", rule, "--output", str(tmp_path / "vectors.json")]) == 0
    assert main(["init", "c", str(tmp_path), "--rule", rule]) == 0
    assert "exp_avg_var" in "".join(each.read_text() for each in tmp_path.glob("*.c"))


def test_the_audit_reads_the_rule_of_an_unknown_optimizer():
    optimizer = pytest.importorskip("pytorch_optimizer").AdaBelief(parameters(), lr=0.01)

    def spoil_step_4(*_):
        if optimizer.param_groups[0]["step"] == 4:
            last(optimizer).data[2, 3] += 1e-3

    optimizer.register_step_post_hook(spoil_step_4)
    with steplaw.audit(optimizer, raises=False) as run:
        optimizer._optimizer_step_post_hooks.move_to_end(max(optimizer._optimizer_step_post_hooks))
        train(optimizer, 5)
    assert (run.checked, run.wrong, run.finding.step, run.finding.cell) == (5, 1, 4, (2, 3))
    assert "judged its arithmetic and not its formula" in str(run)
