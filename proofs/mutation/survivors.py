"""Why some mutants leave every theorem proved. An entry that explains none is an error."""

_RULES, _BOUND = "steplaw.rules", "steplaw.bound.enclosure"
_NUMBER, _ARITHMETIC = f"{_BOUND}.Enclosure", f"{_BOUND}.EnclosureArithmetic"

# Each reason, with the functions and the changes to them that it explains.
SURVIVORS: dict[str, dict[str, list[str]]] = {
    "Equivalent: the two operands commute.": {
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
        "spec.adagrad.initial_value": [
            "return now.options.initial_accumulator_value "
            "-> if now.count != 1000: return now.options.initial_accumulator_value"
        ],
        "spec.rmsprop.prior": [
            "return S.One if now.choices.get('starts') == 'at-one' else S.Zero -> if now.count "
            "!= 1000: return S.One if now.choices.get('starts') == 'at-one' else S.Zero"
        ],
        "spec.storm_caffe2.initial_sum": [
            "return now.options.grad_sq_init -> if now.count != 1000: "
            "return now.options.grad_sq_init"
        ],
    },
    "Equivalent: the test only saves work.": {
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
            "rows > columns -> False",
            "rows > columns -> rows < columns",
        ],
    },
    "Equivalent over the reals: it matters only at inf, at NaN, or where a divisor may be 0.": {
        f"{_NUMBER}.__truediv__": [
            "size > 0 -> size >= 0",
            "np.where(vanishes, 0.0, product.reach) -> np.where(0.0, vanishes, product.reach)",
        ],
        f"{_NUMBER}.range": [
            "error = np.fmin(error, np.inf) -> pass",
            "np.fmin(error, np.inf) -> error",
        ],
        f"{_ARITHMETIC}.as_divisor": [
            "np.maximum(size - divisor.error, 0) -> size - divisor.error"
        ],
        f"{_ARITHMETIC}.inverse_cbrt": [
            "value < 0 -> value <= 0",
            "np.minimum(error / value, 1) -> error / value",
            "1 -> 2",
        ],
        f"{_ARITHMETIC}.select": ["high - low -> high + low", "high - low -> low - high"],
    },
    "Not equivalent, and sound: it moves where the bound gives up and becomes infinite.": {
        f"{_ARITHMETIC}.growth": [
            "exponent < 700 -> exponent <= 700",
            "700 -> 701",
        ],
    },
    "Not equivalent: it changes the allowance for a cube root, which is trusted.": {
        f"{_ARITHMETIC}.inverse_cbrt": [
            "(ROOT_ALLOWANCE + abs(np.log(value))) * self.roundoff "
            "-> (ROOT_ALLOWANCE + abs(np.log(value))) / self.roundoff",
            "(ROOT_ALLOWANCE + abs(np.log(value))) * self.roundoff "
            "-> ROOT_ALLOWANCE + abs(np.log(value)) + self.roundoff",
            "ROOT_ALLOWANCE + abs(np.log(value)) -> ROOT_ALLOWANCE - abs(np.log(value))",
            "ROOT_ALLOWANCE + abs(np.log(value)) -> ROOT_ALLOWANCE * abs(np.log(value))",
        ],
    },
}

# No theorem runs these. Their bounds are only tested (docs/trust.md).
NOT_PROVED = {f"{_ARITHMETIC}.{x}" for x in ("power", "real_power", "matrix_product", "in_format")}
