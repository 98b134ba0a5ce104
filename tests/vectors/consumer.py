"""Runs vectors as a user would, from the schema's words and with nothing of `steplaw.vectors`."""

import numpy as np

from steplaw.rules import BUILT_IN
from steplaw.rules.options import spell


def floats(cells, dtype):
    dtype = np.dtype(dtype)
    return np.array([int(each, 16) for each in cells], f"u{dtype.itemsize}").view(dtype)


def allows(expectation, x, dtype):
    for choice in expectation.split("|"):
        if choice in ("inf", "-inf", "nan"):
            if str(x) == choice:
                return True
        else:
            ends = floats(choice.split(".."), dtype).astype(float)
            if ends[0] <= x <= ends[-1]:
                return True
    return False


class Run:
    def __init__(self, file, vector, build):
        self.rule, self.dtype, self.vector = BUILT_IN[file["rule"]], file["dtype"], vector
        self.build, self.options = build, {}
        self.formats = vector.get("formats", [self.dtype] * len(vector["params"]))
        self.gradient_format = file.get("precision", {}).get("grad")
        self.params = self._tensors(vector["params"], vector["shapes"])
        self._start(vector, self._keywords(vector["options"]))

    @np.errstate(all="ignore")
    def passes(self):
        return all(map(self._do, self.vector["operations"]))

    def has_bits(self, profile):
        expected = self._tensors(self.vector["profiles"][profile], self.vector["shapes"])
        return all(
            repr(a.astype(float).tolist()) == repr(b.astype(float).tolist())
            for a, b in zip(expected, self.params, strict=True)
        )

    def _tensors(self, listed, shapes, dtype=None):
        each = zip(listed, shapes, self.formats, strict=True)
        return [None if c is None else floats(c, dtype or f).reshape(shape) for c, shape, f in each]

    def _keywords(self, changes):
        for name, value in changes.items():
            is_flag = isinstance(value, bool)
            self.options[name] = value if is_flag else floats([value], "float64").item()
        changed = [s for s in self.rule.upstream_spellings if changes.keys() & set(s.options)]
        return spell(changed, self.options)

    def _start(self, source, keywords):
        params = self.params
        if "placement" in self.vector:
            self.placement = source.get("placement") or self.placement
            params = self.shares = [params[0][held] for held in self.placement]
            targets = floats(self.vector["targets"], self.dtype)
            inputs = floats(self.vector["inputs"], self.dtype).reshape(len(targets), -1)
            keywords |= {"inputs": inputs, "targets": targets, "placement": self.placement}
        self.optimizer = self.build(params, **keywords)

    def _do(self, operation):
        if operation["op"] == "configure":
            self.optimizer.configure(**self._keywords(operation["options"]))
        elif operation["op"] == "resume":
            saved = self.optimizer.save()
            self._start(operation, spell(self.rule.upstream_spellings, self.options))
            self.optimizer.load(saved)
        else:
            self._step(operation)
            return all(
                allows(expectation, x, param.dtype)
                for cells, param in zip(operation["expect"], self.params, strict=True)
                for expectation, x in zip(cells, param.astype(float).flat, strict=True)
            )
        return True

    def _step(self, step):
        shapes = self.vector["shapes"]
        if "grads" not in step:
            self.optimizer.step()
            for held, share in zip(self.placement, self.shares, strict=True):
                self.params[0][held] = share
        elif "rows" in step:
            grads = self._tensors(step["grads"], [(-1, *shape[1:]) for shape in shapes])
            pairs = zip(step["rows"], grads, strict=True)
            self.optimizer.step_sparse([None if g is None else (rows, g) for rows, g in pairs])
        else:
            given = (step[name] for name in ("grads", "previous") if name in step)
            self.optimizer.step(
                *(self._tensors(each, shapes, self.gradient_format) for each in given)
            )


def failing(file, build, vectors=None):
    """The ids of the vectors that fail."""
    chosen = file["vectors"] if vectors is None else vectors
    return [each["id"] for each in chosen if not Run(file, each, build).passes()]
