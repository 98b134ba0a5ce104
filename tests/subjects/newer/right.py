"""Right subjects that group and round otherwise than their bases. Muon's are in `right_muon`."""

import math

import numpy as np

from .base import Adadelta, Adafactor, Adamax, Lamb, Lion, NAdam, RAdam, widened


class _Lerp:
    def average(self, old, new, beta):
        """Interpolates from the nearer end, so that both ends are exact."""
        return old + (1 - beta) * (new - old) if beta > 0.5 else new - beta * (new - old)


class _InFloat64:
    def update(self, param, grad, state):
        arrays = {name: each for name, each in state.items() if isinstance(each, np.ndarray)}
        wide_state = state | {name: each.astype(np.float64) for name, each in arrays.items()}
        wide_param = param.astype(np.float64)
        super().update(wide_param, np.asarray(grad, np.float64), wide_state)
        param[...] = wide_param
        for name, each in arrays.items():
            each[...] = wide_state[name]
        state.update(wide_state | arrays)


class LionByComparisons(_Lerp, Lion):
    """Interpolates, and takes the sign as the difference of two comparisons."""

    def sign(self, x):
        return np.asarray(x > 0).astype(self.dtype) - np.asarray(x < 0).astype(self.dtype)


class LionInOneMove(Lion):
    """Adds the decay to the sign, works in at least float32, and hides its state."""

    state = None

    def update(self, param, grad, state):
        p, g, m = widened(param), widened(grad), widened(state["exp_avg"])
        param[...] = p - self.lr * (np.sign(self.blend(m, g)) + self.weight_decay * p)
        state["exp_avg"][...] = self.momentum(m, g)


class LambInFloat64(_InFloat64, Lamb):
    """Works in float64, and sums the squares one by one from the last."""

    def norm(self, x):
        squares = np.square(np.ravel(x)[::-1])
        return np.sqrt(np.cumsum(squares)[-1]) if squares.size else 0.0


class LambFoldedCorrections(_Lerp, Lamb):
    """Folds the corrections into a factor and into eps, and sums the squares in blocks."""

    def adam(self, m, v, step):
        root = math.sqrt(self.correction(self.betas[1], step))
        factor = root / self.correction(self.betas[0], step)
        return factor * widened(m) * (1 / (np.sqrt(widened(v)) + self.held(self.eps) * root))

    def norm(self, x):
        cells = widened(x).ravel()
        blocks = (cells[start : start + 256] for start in range(0, cells.size, 256))
        return np.sqrt(sum(block @ block for block in blocks))


class AdafactorByRsqrt(_Lerp, Adafactor):
    """Normalizes the rows first, and multiplies by reciprocals wherever the rule divides."""

    def mean(self, x, axis):
        return np.sum(widened(x), axis, keepdims=True) * (1 / x.shape[axis])

    def outer(self, row, column, row_mean):
        return widened(row) * (1 / row_mean) * widened(column)

    def direction(self, grad, variance):
        return grad * np.minimum(1 / np.sqrt(widened(variance)), 1 / np.float64(self.eps1()))

    def clipped(self, direction):
        return direction * np.minimum(self.d / self.rms(direction), 1)


class AdafactorInFloat64(_InFloat64, Adafactor):
    """Works in float64, takes an RMS from a mean, offers fewer options, and hides its state."""

    state = None

    def __init__(self, params, lr=1e-2, beta2_decay=-0.8, weight_decay=0.0):
        super().__init__(params, lr=lr, beta2_decay=beta2_decay, weight_decay=weight_decay)

    def rms(self, x):
        return np.sqrt(np.mean(x * x))


class NAdamInTwoMoves(_Lerp, NAdam):
    """Moves by the gradient and then by the moment, and corrects after the root."""

    def denominator(self, v, step):
        root = math.sqrt(self.correction(self.betas[1], step))
        return np.sqrt(widened(v)) / root + self.held(self.eps)

    def move(self, param, m, grad, m_weight, grad_weight, denominator):
        param[...] = param - self.lr * grad_weight * (grad / denominator)
        param[...] = param - self.lr * m_weight * (m / denominator)


class NAdamFloat32Schedule(NAdam):
    """Holds mu and its product in float32 (float64 for such parameters), and uses a reciprocal."""

    def mu(self, step):
        real = np.float64 if self.dtype == np.float64 else np.float32
        power = np.exp(real(math.log(0.96)) * real(step * self.momentum_decay))
        return real(self.betas[0]) * (1 - real(0.5) * power)

    def move(self, param, m, grad, m_weight, grad_weight, denominator):
        rate = self.lr * (1 / widened(denominator))
        param[...] = param - rate * (m_weight * m + grad_weight * grad)


class RAdamByExpm1(_Lerp, RAdam):
    """Takes its corrections from expm1, and the rectifier as a product of three ratios."""

    def correction(self, beta, step):
        return -math.expm1(step * math.log(beta)) if beta else 1.0

    def rho(self, rho_inf, beta2, step):
        return rho_inf - 2 * step * (1 / self.correction(beta2, step) - 1)

    def rectifier(self, rho, rho_inf):
        return math.prod(
            math.sqrt(ratio)
            for ratio in ((rho - 4) / (rho_inf - 4), (rho - 2) / (rho_inf - 2), rho_inf / rho)
        )


class RAdamRunningPowers(_InFloat64, RAdam):
    """Works in float64, keeps the betas' powers as running products, and cannot be configured."""

    configure = state = None

    def update(self, param, grad, state):
        powers = state.get("powers", {})
        self.powers = state["powers"] = {beta: powers.get(beta, 1.0) * beta for beta in self.betas}
        super().update(param, grad, state)

    def correction(self, beta, step):
        return 1 - self.powers[beta]

    def rho(self, rho_inf, beta2, step):
        return rho_inf - 2 * step * self.powers[beta2] / (1 - self.powers[beta2])


class AdamaxFloat32Scalars(Adamax):
    """Rounds its step size to float32 (but for float64 parameters), and uses a reciprocal."""

    def move(self, m, u, step):
        real = np.float64 if self.dtype == np.float64 else np.float32
        size = real(self.lr) / real(self.correction(self.betas[0], step))
        return size * m * (1 / widened(u))


class AdamaxCorrectsThePeak(_Lerp, Adamax):
    """Puts the correction in the denominator, selects its maximum, and offers fewer options."""

    def __init__(self, params, lr=2e-3, betas=(0.9, 0.999), eps=1e-8):
        super().__init__(params, lr=lr, betas=betas, eps=eps)

    def peak(self, u, grad, beta2, eps):
        old, new = u * beta2, np.maximum(grad, -grad) + eps
        return np.where(old > new, old, new)

    def move(self, m, u, step):
        return self.lr * (widened(m) / (widened(u) * self.correction(self.betas[0], step)))


class AdadeltaOneRoot(_InFloat64, Adadelta):
    """Works in float64, and takes one root of the ratio."""

    def delta(self, grad, v, w, eps):
        return grad * np.sqrt((w + eps) / (v + eps))


class AdadeltaByRsqrt(_Lerp, Adadelta):
    """Interpolates, multiplies the gradient by a reciprocal root first, and hides its state."""

    state = None

    def delta(self, grad, v, w, eps):
        return grad * (1 / np.sqrt(v + eps)) * np.sqrt(w + eps)
