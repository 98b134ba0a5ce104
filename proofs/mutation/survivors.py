"""Why some mutants leave every theorem proved. An entry that explains none is an error."""

_RULES, _BOUND = "steplaw.rules", "steplaw.bound"
_NUMBER, _ARITHMETIC = f"{_BOUND}.enclosure.Enclosure", f"{_BOUND}.enclosure.EnclosureArithmetic"
_HALF, _CONTRACT = f"{_BOUND}.half_enclosure.HalfArithmetic", f"{_BOUND}.contract.ContractBound"
_TRACING = f"{_BOUND}.first_order.TracingArithmetic"

# Each reason, with the functions and the changes to them that it explains.
SURVIVORS: dict[str, dict[str, list[str]]] = {
    "Equivalent: the two operands commute.": {
        f"{_BOUND}.first_order.Traced._with": [
            "narrowest(self.ar.fmt, other.ar.fmt) -> narrowest(other.ar.fmt, self.ar.fmt)"
        ],
        f"{_TRACING}.of_schedules": ["widest(self.fmt, FLOAT32) -> widest(FLOAT32, self.fmt)"],
        f"{_TRACING}.matrix_product": [
            "x.swapaxes(-1, -2) -> x.swapaxes(-2, -1)",
            "y.swapaxes(-1, -2) -> y.swapaxes(-2, -1)",
        ],
        f"{_RULES}.muon.newton_schulz": [
            "ar.matrix_product(ar.wide(gram), gram) -> ar.matrix_product(gram, ar.wide(gram))"
        ],
        f"{_RULES}.regression.products": [
            "zip(share.weights, inputs, strict=True) -> zip(inputs, share.weights, strict=True)"
        ],
        f"{_RULES}.storm_caffe2.step": [
            "schedule(ar, o, state.get('grad_sq_sum', ar.narrow(o.grad_sq_init)), ar.total(g * g)) "
            "-> schedule(ar, o, ar.total(g * g), state.get('grad_sq_sum', "
            "ar.narrow(o.grad_sq_init)))"
        ],
        "spec.regression.prediction": [
            "zip(vector(weights), vector(inputs), strict=True) "
            "-> zip(vector(inputs), vector(weights), strict=True)"
        ],
        "spec.regression.loss": ["prediction(weights, inputs) -> prediction(inputs, weights)"],
        "spec.regression._differentiated": [
            "loss(weights, inputs, target) -> loss(inputs, weights, target)"
        ],
        "spec.storm.weight": [
            "step_size(o.k, o.w, sum_of_squares(now.before)) "
            "-> step_size(o.k, sum_of_squares(now.before), o.w)"
        ],
        "spec.storm.point": [
            "step_size(now.options.k, now.options.w, sum_of_squares(now)) "
            "-> step_size(now.options.k, sum_of_squares(now), now.options.w)"
        ],
        "spec.storm_caffe2.rate_and_weight": [
            "step_size(-now.options.lr, now.options.beta, grad_sq_sum) "
            "-> step_size(-now.options.lr, grad_sq_sum, now.options.beta)"
        ],
    },
    "Equivalent: the sign is squared, cancels in a ratio, or multiplies zero.": {
        "spec.regression.loss": [
            "prediction(weights, inputs) - exact(target) "
            "-> exact(target) - prediction(weights, inputs)"
        ],
        "spec.rmsprop.spread": ["sample - centre -> centre - sample"],
        "spec.radam.variance": ["samples - 2 -> 2 - samples", "samples - 4 -> 4 - samples"],
        "spec.lamb.trust": ["S.One -> S.Zero"],
    },
    "Equivalent: only the first step reads it, and there the count is 1.": {
        "spec.storm_caffe2.initial_sum": [
            "return now.options.grad_sq_init -> if now.count != 1000: "
            "return now.options.grad_sq_init"
        ],
    },
    "Equivalent: the test only saves work.": {
        f"{_BOUND}.enclosure._grain": ["(values == np.rint(values)).all() -> False"],
        f"{_BOUND}.allowed.Allowed.of": ["is_bounded.all() -> False"],
        f"{_BOUND}.enclosure._spread": ["is_whole -> False"],
        f"{_BOUND}.enclosure._product_of_sizes": [
            "math.isfinite((product := (a @ b)).sum()) -> False"
        ],
        f"{_BOUND}.first_order._summed_to": [
            "values.ndim > len(shape) -> True",
            "values.ndim > len(shape) -> values.ndim >= len(shape)",
            "shape[axis] == 1 < values.shape[axis] -> shape[axis] == 1 <= values.shape[axis]",
            "spread -> True",
        ],
        f"{_TRACING}.in_format": ["fmt in (None, self.fmt) -> False"],
        f"{_HALF}.counted_terms": ["terms <= short -> terms < short"],
        f"{_BOUND}.ranges.spread": [
            "getattr(x, 'shape', ()) == shape -> False",
            "len(shape) == 1 -> False",
        ],
        f"{_BOUND}.step._results": ["rule.uses.shapes -> True"],
        f"{_BOUND}.step.bound": [
            "rule.uses.totals and (totals_over is not None or len(blocks) > 1) "
            "-> rule.uses.totals or (totals_over is not None or len(blocks) > 1)",
            "len(blocks) > 1 -> len(blocks) >= 1",
            "needs_totals -> True",
            "len(parts) == 1 -> False",
        ],
        "spec.common.decay_kind": ["not is_on(now.options.weight_decay) -> False"],
        "spec.histories.Step.terms": ["total not in self._terms -> True"],
        f"{_ARITHMETIC}.kept": [
            "at_most < math.inf -> True",
            "at_most < math.inf -> at_most <= math.inf",
        ],
    },
    "Equivalent: the same numbers, in another container.": {
        "spec.tensors.with_tuples": ["isinstance(x, np.ndarray) -> False"],
    },
    "Equivalent: a list of two sides never equals a list of one.": {
        "spec.adafactor.table_axes": [
            "sides(each) == sorted(shape)[-2:] >= [128] "
            "-> sides(each) == sorted(shape)[-2:] > [128]"
        ],
    },
    "Equivalent over the reals: it changes only the roundings, or their bound.": {
        f"{_RULES}.adafactor.rms": ["x = ar.kept(x) -> pass"],
        f"{_RULES}.lamb.trust_ratio": ["p, u = (ar.kept(p), ar.kept(u)) -> pass"],
        f"{_RULES}.muon.normalized": ["d = ar.kept(d) -> pass"],
        f"{_RULES}.muon.orthogonalized": [
            "DIVERGED -> DIVERGED + 1",
            "rows > columns -> False",
            "rows > columns -> rows < columns",
        ],
    },
    "Equivalent over the reals: it matters only where float64 itself overflows.": {
        f"{_BOUND}.ranges.rounded": ["high - low -> high + low", "high - low -> low - high"],
        f"{_ARITHMETIC}.select": ["high - low -> high + low", "high - low -> low - high"],
    },
    "Equivalent over the reals: a magnitude is at least the value's size plus its error.": {
        f"{_ARITHMETIC}.matrix_product": [
            "np.maximum(a.magnitude - of_a, abs(a.value)) -> a.magnitude - of_a",
            "abs(a.value) -> a.value",
        ],
    },
    "Equivalent over the reals: a range's two ends may come in either order.": {
        f"{_CONTRACT}.after_seeing": [
            "ranges.between(low, np.fmin(carried.value + carried.error, seen + shown.error)) "
            "-> ranges.between(np.fmin(carried.value + carried.error, seen + shown.error), low)"
        ],
        f"{_BOUND}.quantized.quantized": [
            "ranges.between(low_entry * np.where(low_entry < 0, most, least) - underflow, "
            "high_entry * np.where(high_entry < 0, least, most) + underflow) "
            "-> ranges.between(high_entry * np.where(high_entry < 0, least, most) + underflow, "
            "low_entry * np.where(low_entry < 0, most, least) - underflow)"
        ],
        f"{_BOUND}.ranges.rounded": [
            "between(low, high, may_overflow) -> between(high, low, may_overflow)"
        ],
    },
    "Equivalent over the reals: blocks only save memory (blocks-change-no-bound).": {
        f"{_BOUND}.step.bound": [
            "size > BLOCK and (not rule.uses.shapes) -> False",
            "size > BLOCK -> size >= BLOCK",
            "BLOCK -> BLOCK + 1",
        ],
    },
    "Equivalent: only the size of the result is used.": {
        f"{_BOUND}.allowed.resolutions": ["value - start -> start - value"],
        f"{_BOUND}.contract._finished_in": ["new.value - p.value -> p.value - new.value"],
        f"{_BOUND}.moves.move_of": ["new.value - p.value -> p.value - new.value"],
        f"{_HALF}.decay_rate": [
            "self._narrowed(each) - each -> each - self._narrowed(each)",
            "1 - value -> value - 1",
        ],
        f"{_HALF}.power": [
            "max(exponent - 1, 0) - 4 * abs(exponent) * math.log(base.value) "
            "-> 4 * abs(exponent) * math.log(base.value) - max(exponent - 1, 0)",
            "abs(exponent) -> exponent",
            "largest - value -> value - largest",
        ],
    },
    "Equivalent: the comparison counts only for an inf or a NaN, or sees only those and 0.": {
        f"{_BOUND}.allowed.Allowed.of": ["0 -> 1"],
        f"{_BOUND}.allowed.Allowed.refuses": ["seen > 0 -> seen >= 0", "0 -> 1"],
    },
    "Equivalent: a zero stays zero under either scale, and no scale is negative.": {
        f"{_BOUND}.quantized.quantized": [
            "low < 0 -> low <= 0",
            "high < 0 -> high <= 0",
            "low_entry < 0 -> low_entry <= 0",
            "high_entry < 0 -> high_entry <= 0",
            "np.maximum(abs(value) - error, 0) -> abs(value) - error",
        ],
    },
    "Equivalent: the number is only a mark, is replaced, or stands where there is no bound.": {
        f"{_BOUND}.enclosure._product_of_sizes": ["1.0 -> 2.0", "0 -> 1"],
        f"{_BOUND}.quantized.quantized": ["0.0 -> 1.0"],
        f"{_BOUND}.step._results": ["0 -> 1"],
    },
    "Equivalent: NumPy takes any negative length for the one that it must work out.": {
        name: ["1 -> 2"]
        for name in (
            f"{_BOUND}.first_order.Tape.allowance",
            f"{_TRACING}.rearranged",
            f"{_BOUND}.ranges.flat",
            f"{_BOUND}.ranges.spread",
            f"{_BOUND}.step._flat_cells",
        )
    },
    "Equivalent: what is read of the first block is the same in the second.": {
        f"{_BOUND}.step._joined": ["0 -> 1"],
    },
    "Equivalent: a count of its own misses no step, and fewer than none are none.": {
        "spec.histories.unrolled": ["n + 1 -> n - 1", "n + 1 -> n * 1"],
    },
    "Equivalent: no code takes a tensor of one cell.": {
        f"{_CONTRACT}.stored_small_state": ["0 -> 1"],
    },
    "Equivalent: the rounding of a zero has no error.": {
        f"{_TRACING}.scalar": ["0 -> 1"],
    },
    "Equivalent in distribution: each sign is 1 or -1, with the same chance.": {
        f"{_TRACING}.made": [
            "2 * self._tape.noise.integers(0, 2, result.value.shape, np.int8) - 1 "
            "-> 1 - 2 * self._tape.noise.integers(0, 2, result.value.shape, np.int8)",
            "result.value + operation.largest_error() * signs "
            "-> result.value - operation.largest_error() * signs",
            "operation.largest_error() * signs -> operation.largest_error() / signs",
        ],
    },
    "Not equivalent: it differs only at an exact tie, where either side is right.": {
        f"{_CONTRACT}.result": [
            "2 * move_of(p, new).size < self.fmt.unit_roundoff * size "
            "-> 2 * move_of(p, new).size <= self.fmt.unit_roundoff * size"
        ],
        f"{_NUMBER}._stays_normal": [
            "shrunk >= self.ar.fmt.smallest_normal * self.reach "
            "-> shrunk > self.ar.fmt.smallest_normal * self.reach"
        ],
        f"{_TRACING}.maximum": ["x.value >= y.value -> x.value > y.value"],
    },
    "Not equivalent, and sound: it moves where the bound gives up and becomes infinite.": {
        f"{_ARITHMETIC}.growth": [
            "exponent < 700 -> exponent <= 700",
            "700 -> 701",
        ],
    },
}
