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
        anchor = re.sub(r"[^\w -]", "", self.title.lower()).replace(" ", "-")
        link = f"[{self.title}](#{anchor})"
        return f"*dialect:* {link}" if self.is_dialect else link


SECTIONS = (
    Section(
        "PyTorch's fused SGD skips cells", "torch.optim:SGD fused=True b?float16", "cells-skipped"
    ),
    Section(
        "PyTorch's fused steps ignore strides",
        "torch.optim.* fused=True",
        "strides-ignored|out-of-bounds",
    ),
    Section(
        "PyTorch's fused SGD raises on a late gradient",
        "torch.optim:SGD fused=True",
        "crashed: TypeError.*NoneType",
    ),
    Section(
        "PyTorch's foreach SGD overwrites the gradient",
        "optim:SGD foreach=True",
        "gradient-overwritten",
    ),
    Section("PyTorch's eps underflows in float16", "torch.optim.* float16", "eps-underflows"),
    Section(
        "PyTorch's fused SGD reads an unwritten buffer",
        "optim:SGD fused=True",
        "skip|.* in behaviour/skipped-steps",
    ),
    Section("ONNX's Adam narrows to float32", "onnx.*:Adam float64", "list-wrong"),
    Section(
        "pytorch_optimizer overwrites the gradient", "pytorch_optimizer", "gradient-overwritten"
    ),
    Section("optimi overwrites the gradient", "optimi:", "gradient-overwritten"),
    Section("PyTorch's Muon normalizes its own momentum", "optim:Muon", "momentum-normalized"),
    Section(
        "PyTorch's NAdam keeps its product in another format",
        "optim:NAdam",
        r"resume-differs|wrong-value: .*within [.\d]+e-1\d",
    ),
    Section("Optax's Adagrad skips a tiny gradient", "optax:adagrad", "tiny-values-wrong"),
    Section(
        "torchao rounds a NaN to zero", "torchao.*stochastic", "position-wrong|large-values-wrong"
    ),
    Section("optimi's decay bypasses Kahan summation", "optimi:", "update-not-kept"),
    Section("optimi's moments go astray after a gap", "optimi:", "wrong-value|missing-wrong"),
    Section("Muon's own code overwrites the gradient", " muon:", "gradient-overwritten"),
    Section("TensorFlow.js finds its state by position", "tfjs:", "missing-wrong|crashed"),
    Section("TensorFlow.js subtracts eps in centered RMSProp", "tfjs:rmsprop", "eps-sign"),
    Section("bitsandbytes misses the nearest code", "bitsandbytes", "quantized-state-wrong"),
    Section(
        "Keras and pytorch_optimizer decouple the decay", "SGDW float", "decay-decoupled", True
    ),
    Section("pytorch_optimizer's QHAdam keeps running weights", "QHAdam", "change-wrong", True),
)


def sections_for(cell, finding):
    seen = f"{finding['id']}: {finding['outcome']} in {' '.join(finding['cases'][:1])}"
    return [s for s in SECTIONS if re.search(s.where, cell) and re.match(s.what, seen)]
