"""Lion (Chen and others, 2023), as a rule of one's own."""

from steplaw import Option, Rule, Stepped


def step(ar, o, p, g, state, t):
    m = state.get("exp_avg", ar.zero)
    direction = ar.sign(o.beta1 * m + (1 - o.beta1) * g)
    p = p * (1 - o.lr * o.weight_decay) - o.lr * direction
    return Stepped(p, {"exp_avg": o.beta2 * m + (1 - o.beta2) * g})


LION = Rule(
    "lion",
    options=[
        Option("lr", 1e-4, domain="[0, inf]"),
        Option("beta1", 0.9, domain="[0, 1)"),
        Option("beta2", 0.99, domain="[0, 1)"),
        Option("weight_decay", 0.0),
    ],
    state={"exp_avg": "like_param"},
    step=step,
)
