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
    Section("Skips cells", "torch.optim:SGD fused=True b?float16", "cells-skipped"),
    Section("Ignores strides", "torch.optim.* fused=True", "strides-ignored|out-of-bounds"),
    Section("Late gradient raises", "torch.optim:SGD fused=True", "crashed: TypeError.*NoneType"),
    Section("Nesterov overwrites the gradient", "optim:SGD foreach=True", "gradient-overwritten"),
    Section("Eps underflows", "torch.optim.* float16", "eps-underflows"),
    Section("Skipped first step leaves a buffer", "optim:SGD fused=True", "skip"),
    Section("Narrows to float32", "onnx.*:Adam float64", "list-wrong"),
    Section("Works in the gradient", "pytorch_optimizer|optimi:", "gradient-overwritten"),
    Section("PyTorch's Muon normalizes its own momentum", "optim:Muon", "momentum-normalized"),
    Section(
        "PyTorch's NAdam keeps its product in another format",
        "optim:NAdam",
        "precision-of-float32|resume-differs",
    ),
    Section("Optax's Adagrad skips a tiny gradient", "optax:adagrad", "tiny-values-wrong"),
    Section("torchao rounds a NaN to zero", "torchao.*stochastic", "swallowed"),
    Section("optimi's decay bypasses Kahan summation", "optimi:", "update-not-kept"),
    Section("optimi counts steps by group", "optimi:", "missing-wrong"),
    Section("bitsandbytes misses the nearest code", "bitsandbytes", "quantized-state-wrong"),
    Section("Decoupled decay", "SGDW float", "decay-decoupled", True),
    Section("Running weights", "QHAdam", "change-wrong", True),
)


def sections_for(cell, finding):
    seen = f"{finding['id']}: {finding['outcome']}"
    return [s for s in SECTIONS if re.search(s.where, cell) and re.match(s.what, seen)]
