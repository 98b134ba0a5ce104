"""One plain, right implementation of each rule, with hooks for the other subjects to override."""

import copy
import math

import ml_dtypes
import numpy as np


def widened(x):
    """`x` in at least float32, as an accumulator would hold it."""
    x = np.asarray(x)
    return x.astype(np.float32) if x.dtype.itemsize < 4 else x


def bf16(x):
    """`x` rounded to bfloat16 but held in float32, so that a matrix product accumulates there."""
    return np.asarray(x).astype(ml_dtypes.bfloat16).astype(np.float32)


class _Optimizer:
    needs = ""
    buffers = ()
    counts_steps = True
    maximize = False
    decoupled_weight_decay = False

    def __init__(self, params, **options):
        self.params = list(params)
        self.states = [{} for _ in self.params]
        vars(self).update(options)

    def step(self, grads):
        with np.errstate(all="ignore"):
            for param, grad, state in self.present(grads):
                self.dtype = param.dtype
                if not state:
                    state.update(self.fresh(param))
                if self.counts_steps:
                    state["step"] += 1
                self.update(param, -grad if self.maximize else grad, state)

    def configure(self, **options):
        vars(self).update(options)

    def save(self):
        return copy.deepcopy(self.states)

    def load(self, saved):
        self.states = copy.deepcopy(saved)

    def state(self):
        return [{name: np.array(value) for name, value in each.items()} for each in self.states]

    def present(self, grads):
        triples = zip(self.params, grads, self.states, strict=True)
        return [(param, grad, state) for param, grad, state in triples if grad is not None]

    def fresh(self, param):
        state = {name: np.zeros(param.shape, param.dtype) for name in self.buffers}
        return state | {"step": 0} if self.counts_steps else state

    def held(self, eps):
        """`eps`, raised if float16 would lose it."""
        return max(eps, 2.0**-24) if eps > 0 and self.dtype == np.float16 else eps

    def average(self, old, new, beta):
        return beta * old + (1 - beta) * new

    def correction(self, beta, step):
        return 1 - beta**step

    def norm(self, x):
        return np.sqrt(np.sum(np.square(widened(x))))

    def decay(self, param, grad):
        """Applies weight decay, and returns the gradient to go on with."""
        if not self.weight_decay:
            return grad
        if self.decoupled_weight_decay:
            param[...] = param * (1 - self.lr * self.weight_decay)
            return grad
        return grad + self.weight_decay * param

    def moments(self, grad, state):
        m, v = state["exp_avg"], state["exp_avg_sq"]
        m[...] = self.average(m, grad, self.betas[0])
        v[...] = self.average(v, grad * grad, self.betas[1])
        return m, v


class Lion(_Optimizer):
    rule = "lion"
    buffers = ("exp_avg",)
    counts_steps = False
    decoupled_weight_decay = True

    def __init__(self, params, lr=1e-4, betas=(0.9, 0.99), weight_decay=0.0):
        super().__init__(params, lr=lr, betas=betas, weight_decay=weight_decay)

    def update(self, param, grad, state):
        m = state["exp_avg"]
        grad = self.decay(param, grad)
        param[...] = param - self.lr * self.sign(self.blend(m, grad))
        m[...] = self.momentum(m, grad)

    def blend(self, m, grad):
        return self.average(m, grad, self.betas[0])

    def momentum(self, m, grad):
        return self.average(m, grad, self.betas[1])

    def sign(self, x):
        return np.sign(x)


class Lamb(_Optimizer):
    rule = "lamb"
    buffers = ("exp_avg", "exp_avg_sq")

    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-6, weight_decay=0.0):
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def update(self, param, grad, state):
        adam = self.adam(*self.moments(grad, state), state["step"])
        direction = adam + self.weight_decay * param if self.weight_decay else adam
        trust = self.trust(*self.norms(param, grad, adam, direction))
        param[...] = param - self.lr * trust * direction

    def adam(self, m, v, step):
        first, second = (self.correction(beta, step) for beta in self.betas)
        return m / first / (np.sqrt(widened(v) / second) + self.held(self.eps))

    def norms(self, param, grad, adam, direction):
        return self.norm(param), self.norm(direction)

    def trust(self, param_norm, direction_norm):
        return 1.0 if param_norm == 0 or direction_norm == 0 else param_norm / direction_norm


class Muon(_Optimizer):
    """Iterates in bfloat16 and rounds after every operation, in its author's grouping."""

    rule = "muon"
    buffers = ("momentum_buffer",)
    counts_steps = False
    decoupled_weight_decay = True

    def __init__(
        self,
        params,
        lr=1e-3,
        weight_decay=0.1,
        momentum=0.95,
        nesterov=True,
        ns_coefficients=(3.4445, -4.775, 2.0315),
        eps=1e-7,
        ns_steps=5,
        adjust_lr_fn=None,
    ):
        super().__init__(params, lr=lr, weight_decay=weight_decay, momentum=momentum, eps=eps)
        self.nesterov, self.adjust_lr_fn = nesterov, adjust_lr_fn
        self.ns_coefficients, self.ns_steps = ns_coefficients, ns_steps
        if any(param.ndim != 2 for param in self.params):
            raise ValueError("Muon takes matrices only")

    def update(self, param, grad, state):
        if not param.size:
            return
        m = state["momentum_buffer"]
        m[...] = self.average(m, grad, self.momentum)
        x = self.orthogonalized(self.normalized(self.direction(m, grad)))
        self.decay(param, grad)
        param[...] = param - self.lr * self.scale(*param.shape) * x.astype(widened(param).dtype)

    def direction(self, m, grad):
        return self.average(m, grad, self.momentum) if self.nesterov else m

    def normalized(self, direction):
        x = bf16(direction)
        return bf16(x / bf16(np.maximum(self.norm(x), self.eps)))

    def orthogonalized(self, x):
        tall = x.shape[0] > x.shape[1]
        return self.iterated(x.T).T if tall else self.iterated(x)

    def iterated(self, x):
        for _ in range(self.iterations()):
            x = self.iteration(x, *self.coefficients())
        return x

    def iterations(self):
        return self.ns_steps

    def coefficients(self):
        return self.ns_coefficients

    def iteration(self, x, a, b, c):
        gram = bf16(x @ x.T)
        factor = bf16(bf16(b * gram) + self.scaled_square(c, gram))
        return bf16(bf16(a * x) + bf16(factor @ x))

    def scaled_square(self, c, gram):
        return bf16(bf16(c * gram) @ gram)

    def scale(self, rows, columns):
        if self.adjust_lr_fn == "match_rms_adamw":
            return 0.2 * math.sqrt(max(rows, columns))
        return math.sqrt(max(1, rows / columns))


class Adafactor(_Optimizer):
    rule = "adafactor"
    buffers = ("variance",)
    decoupled_weight_decay = True

    def __init__(
        self,
        params,
        lr=1e-2,
        beta2_decay=-0.8,
        eps=(None, 1e-3),
        d=1.0,
        weight_decay=0.0,
        maximize=False,
    ):
        super().__init__(params, lr=lr, eps=eps, weight_decay=weight_decay, maximize=maximize)
        self.beta2_decay, self.d = beta2_decay, d

    def fresh(self, param):
        if param.ndim < 2:
            return super().fresh(param)
        *batch, rows, columns = param.shape
        return {
            "step": 0,
            "row_var": np.zeros((*batch, rows, 1), param.dtype),
            "col_var": np.zeros((*batch, 1, columns), param.dtype),
        }

    def update(self, param, grad, state):
        if not param.size:
            return
        size = self.param_scale(param) * self.rate(state["step"])
        self.decay(param, grad)
        variance = self.variance(grad * grad, state, self.beta2(state["step"]))
        direction = self.direction(grad, variance)
        param[...] = param - size * self.clipped(direction)

    def eps1(self):
        given = self.eps[0]
        return float(ml_dtypes.finfo(self.dtype).eps) if given is None else self.held(given)

    def beta2(self, step):
        return 1 - step**self.beta2_decay

    def rate(self, step):
        return min(self.lr, 1 / math.sqrt(step))

    def param_scale(self, param):
        return np.maximum(self.rms(param), self.eps[1])

    def rms(self, x):
        return self.norm(x) / math.sqrt(x.size)

    def mean(self, x, axis):
        return np.mean(widened(x), axis, keepdims=True)

    def variance(self, squares, state, beta2):
        if "variance" in state:
            state["variance"][...] = self.average(state["variance"], squares, beta2)
            return state["variance"]
        row, column = state["row_var"], state["col_var"]
        row[...] = self.average(row, self.mean(squares, -1), beta2)
        column[...] = self.average(column, self.mean(squares, -2), beta2)
        return self.outer(row, column, np.maximum(self.row_mean(row), self.eps1()))

    def row_mean(self, row):
        return self.mean(row, -2)

    def outer(self, row, column, row_mean):
        return widened(row) * widened(column) / row_mean

    def direction(self, grad, variance):
        return grad / np.sqrt(np.maximum(variance, self.held(self.eps1() ** 2)))

    def clipped(self, direction):
        return direction / np.maximum(self.rms(direction) / self.d, 1)


class NAdam(_Optimizer):
    rule = "nadam"
    buffers = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params,
        lr=2e-3,
        betas=(0.9, 0.999),
        eps=1e-8,
        weight_decay=0.0,
        momentum_decay=4e-3,
        decoupled_weight_decay=False,
        maximize=False,
    ):
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)
        self.decoupled_weight_decay, self.maximize = decoupled_weight_decay, maximize
        self.momentum_decay = momentum_decay

    def fresh(self, param):
        return super().fresh(param) | {"mu_product": 1.0}

    def update(self, param, grad, state):
        step = state["step"]
        grad = self.decay(param, grad)
        m, v = self.moments(grad, state)
        mu, mu_next = self.mu(step), self.mu(step + 1)
        state["mu_product"] = self.product(state, mu)
        weights = self.weights(mu, mu_next, state["mu_product"])
        self.move(param, m, grad, *weights, self.denominator(v, step))

    def mu(self, step):
        return self.betas[0] * (1 - 0.96 ** (step * self.momentum_decay) / 2)

    def product(self, state, mu):
        return state["mu_product"] * mu

    def weights(self, mu, mu_next, product):
        """The weights of the first moment and of the gradient."""
        return mu_next / (1 - product * mu_next), (1 - mu) / (1 - product)

    def denominator(self, v, step):
        return np.sqrt(widened(v) / self.correction(self.betas[1], step)) + self.held(self.eps)

    def move(self, param, m, grad, m_weight, grad_weight, denominator):
        param[...] = param - self.lr * ((m_weight * m + grad_weight * grad) / denominator)


class RAdam(_Optimizer):
    rule = "radam"
    buffers = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params,
        lr=1e-3,
        betas=(0.9, 0.999),
        eps=1e-8,
        weight_decay=0.0,
        decoupled_weight_decay=False,
        maximize=False,
    ):
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)
        self.decoupled_weight_decay, self.maximize = decoupled_weight_decay, maximize

    def update(self, param, grad, state):
        step = state["step"]
        m, v = self.moments(self.decay(param, grad), state)
        m_hat = m / self.correction(self.betas[0], step)
        rho_inf = 2 / (1 - self.betas[1]) - 1
        rho = self.rho(rho_inf, self.betas[1], step)
        if self.rectifies(rho, step):
            direction = self.rectifier(rho, rho_inf) * self.adapted(m_hat, v, step)
        else:
            direction = self.unadapted(m, m_hat)
        param[...] = param - self.lr * direction

    def rho(self, rho_inf, beta2, step):
        return rho_inf - 2 * step * beta2**step / (1 - beta2**step)

    def rectifies(self, rho, step):
        return rho > 5

    def rectifier(self, rho, rho_inf):
        return math.sqrt((rho - 4) * (rho - 2) * rho_inf / ((rho_inf - 4) * (rho_inf - 2) * rho))

    def adapted(self, m_hat, v, step):
        root = math.sqrt(self.correction(self.betas[1], step))
        return m_hat * root / (np.sqrt(widened(v)) + self.held(self.eps))

    def unadapted(self, m, m_hat):
        return m_hat


class Adamax(_Optimizer):
    rule = "adamax"
    buffers = ("exp_avg", "exp_inf")

    def __init__(
        self, params, lr=2e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0, maximize=False
    ):
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)
        self.maximize = maximize

    def update(self, param, grad, state):
        m, u = state["exp_avg"], state["exp_inf"]
        grad = self.decay(param, grad)
        m[...] = self.average(m, grad, self.betas[0])
        u[...] = self.peak(u, grad, self.betas[1], self.held(self.eps))
        param[...] = param - self.move(m, u, state["step"])

    def peak(self, u, grad, beta2, eps):
        return np.maximum(beta2 * u, np.abs(grad) + eps)

    def move(self, m, u, step):
        return self.lr / self.correction(self.betas[0], step) * (m / u)


class Adadelta(_Optimizer):
    rule = "adadelta"
    buffers = ("square_avg", "acc_delta")

    def __init__(self, params, lr=1.0, rho=0.9, eps=1e-6, weight_decay=0.0, maximize=False):
        super().__init__(params, lr=lr, rho=rho, eps=eps, weight_decay=weight_decay)
        self.maximize = maximize

    def update(self, param, grad, state):
        v, w = state["square_avg"], state["acc_delta"]
        grad = self.decay(param, grad)
        v[...] = self.average(v, grad * grad, self.rho)
        delta = self.delta(grad, v, w, self.held(self.eps))
        w[...] = self.accumulated(w, delta, grad)
        param[...] = param - self.move(delta)

    def delta(self, grad, v, w, eps):
        return np.sqrt(w + eps) / np.sqrt(v + eps) * grad

    def accumulated(self, w, delta, grad):
        return self.average(w, delta * delta, self.rho)

    def move(self, delta):
        return self.lr * delta
