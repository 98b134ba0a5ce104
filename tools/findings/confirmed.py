"""Which section of docs/findings.md confirms which failure."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Section:
    title: str
    where: str  # a pattern for "rule subject keywords format"
    what: str  # a pattern for "id: outcome" of the finding
    is_dialect: bool = False

    @property
    def link(self):
        link = f"[{self.title.lower()}](#{self.title.lower().replace(' ', '-')})"
        return f"*dialect:* {link}" if self.is_dialect else link


SECTIONS = (
    Section("Skips cells", "torch.optim:SGD fused=True b?float16", "cells-skipped"),
    Section("Ignores strides", "torch.optim.* fused=True", "strides-ignored|out-of-bounds"),
    Section("Late gradient raises", "torch.optim:SGD fused=True", "crashed: TypeError.*NoneType"),
    Section("Nesterov overwrites the gradient", "optim:SGD foreach=True", "gradient-overwritten"),
    Section("Eps underflows", "torch.optim.* float16", "eps-underflows"),
    Section("Narrows to float32", "onnx.*:Adam float64", "wrong-value"),
    Section("Works in the gradient", "pytorch_optimizer", "gradient-overwritten"),
    Section("Rate in the buffer", "keras.*:SGD|(?i:rmsprop)", "lr-in-buffer|dialect-keras", True),
    Section("Decoupled decay", "keras.*:SGD", "dialect-keras", True),
    Section("Decoupled decay", "keras|SGDW float", "decay-decoupled", True),
    Section("Eps before the correction", "(keras|onnx).*:Adam", "eps-before-correction", True),
    Section(
        "Eps inside the root", "^(adagrad|rmsprop) (keras|optax)", "eps-inside|dialect-k", True
    ),
    Section("Eps before the correction", "onnx.*:Adam float64", "wrong-value", True),
    Section("One step count", "keras.*:Adam", "count-shared", True),
    Section("Running weights", "QHAdam", "change-wrong", True),
)


def sections_for(cell, finding):
    seen = f"{finding['id']}: {finding['outcome']}"
    return [s for s in SECTIONS if re.search(s.where, cell) and re.match(s.what, seen)]
