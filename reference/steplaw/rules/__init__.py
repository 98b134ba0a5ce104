"""The update rules. Each is one `Rule`, whose step is a pure function over any `Arithmetic`.

A step gets the state that the last one left, and `t`, the number of this step, counted from 1.
"""

from steplaw.rules import (
    adadelta,
    adafactor,
    adagrad,
    adam,
    adamax,
    lamb,
    lion,
    muon,
    nadam,
    radam,
    regression,
    rmsprop,
    sgd,
    sgd_dialects,
    storm,
    storm_caffe2,
)
from steplaw.rules.rule import Rule

_MODULES = (
    *(sgd, sgd_dialects, storm, storm_caffe2, regression, adam, adagrad, rmsprop),
    *(nadam, radam, adamax, adadelta, lion, lamb, adafactor, muon),
)
BUILT_IN: dict[str, Rule] = {rule.name: rule for module in _MODULES for rule in module.RULES}
