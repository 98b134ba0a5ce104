"""The notes that only an audit gives, by their ids."""

AUDIT_CHECK = "audit"  # what a deviation's `check` is matched with
NOTES = {
    "state-cleared": "the optimizer has lost its state",
    "state-zeroed": "the optimizer's state was zeroed between steps",
    "state-narrowed": "the optimizer's state was rounded to a narrower format",
    "state-changed": "the optimizer's state was changed between steps",
    "count-changed": "the step count was changed between steps",
    "step-repeated": "a step was taken again on the same gradients",
    "non-finite-gradient": "a gradient has an inf or a NaN",
    "non-finite-weight": "a parameter has an inf or a NaN",
    "rate-stays-zero": "the learning rate stays 0",
    "gradients-stopped": "steps go on, but no parameter of the optimizer gets a gradient any more",
    "not-in-optimizer": "the model has a trainable parameter that gets gradients, and is in no "
    "audited optimizer",
    "not-in-model": "the optimizer has a parameter that the model does not have",
    "never-moves": "a trainable parameter never moves",
}
