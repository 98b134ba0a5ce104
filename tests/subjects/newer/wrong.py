"""Subjects with one fault each. Muon's are in `wrong_muon`."""

import math

import numpy as np

from .base import Adadelta, Adafactor, Adamax, Lamb, Lion, NAdam, RAdam, widened

BLOCK = 1024


class LionDecayInsideSign(Lion):
    """Adds the decay to the gradient, so that it ends up inside the sign (bitsandbytes#1992)."""

    decoupled_weight_decay = False


class LionSignOfZeroIsOne(Lion):
    """Copies the sign bit, so that a zero moves the parameter."""

    def sign(self, x):
        return np.copysign(1, widened(x))


class LionSignOfZeroIsMinusOne(Lion):
    """Takes whatever is not positive as negative."""

    def sign(self, x):
        return np.where(x > 0, 1.0, -1.0)


class LionSoftSign(Lion):
    """Takes the sign as x / (|x| + 1e-8), which fades for tiny arguments."""

    def sign(self, x):
        return x / (np.abs(x) + self.held(1e-8))


class LionMomentumFirst(Lion):
    """Updates the momentum before it blends it with the gradient."""

    def blend(self, m, grad):
        return super().blend(self.momentum(m, grad), grad)


class LionSignOfMomentum(Lion):
    """Takes the sign of the new momentum, and so ignores beta1."""

    def blend(self, m, grad):
        return self.momentum(m, grad)


class LionStoresTheBlend(Lion):
    """Keeps the blend as its momentum, and so ignores beta2."""

    def momentum(self, m, grad):
        return self.blend(m, grad)


class LionDecayWithoutRate(Lion):
    """Does not multiply the decay by the learning rate."""

    def decay(self, param, grad):
        param[...] = param * (1 - self.weight_decay)
        return grad


class LambZeroParameterIsStuck(Lamb):
    """Guards only the direction's norm, so that a parameter of zeros never moves."""

    def trust(self, param_norm, direction_norm):
        return param_norm / direction_norm if direction_norm else 1.0


class LambDividesByZeroNorm(Lamb):
    """Guards only the parameter's norm, so that a direction of zeros gives NaN."""

    def trust(self, param_norm, direction_norm):
        return param_norm / direction_norm if param_norm else 1.0


class LambClipsTrust(Lamb):
    """Caps the trust ratio at 10."""

    def trust(self, param_norm, direction_norm):
        return min(super().trust(param_norm, direction_norm), 10.0)


class LambNormOfGradient(Lamb):
    """Divides by the gradient's norm, as LARS does."""

    def norms(self, param, grad, adam, direction):
        return self.norm(param), self.norm(grad)


class LambNormWithoutDecay(Lamb):
    """Takes the direction's norm before the decay is added."""

    def norms(self, param, grad, adam, direction):
        return self.norm(param), self.norm(adam)


class LambNormOfFirstBlock(Lamb):
    """Takes each norm over the first block of a large tensor."""

    def norm(self, x):
        return super().norm(np.ravel(x)[:BLOCK])


class LambSpectralNorm(Lamb):
    """Asks for a matrix's 2-norm, which is its largest singular value."""

    def norm(self, x):
        if x.ndim == 2 and x.size and np.isfinite(x).all():
            return np.linalg.norm(widened(x), 2)
        return super().norm(x)


class LambUncorrected(Lamb):
    """Leaves out the bias corrections, which the trust ratio nearly hides."""

    def correction(self, beta, step):
        return 1.0


class AdafactorCrashesAboveTwoDimensions(Adafactor):
    """Multiplies its factors as if they were vectors, which fails for a batch (mlx#3652)."""

    def outer(self, row, column, row_mean):
        rows, columns = widened(row / row_mean)[..., 0], widened(column)[..., 0, :]
        return np.expand_dims(rows, -1) @ np.expand_dims(columns, 0)


class AdafactorNeverClips(Adafactor):
    """Does not clip the direction."""

    def clipped(self, direction):
        return direction


class AdafactorAlwaysClips(Adafactor):
    """Scales a short direction up to the threshold too."""

    def clipped(self, direction):
        rms = self.rms(direction)
        return direction * (self.d / rms) if rms else direction


class AdafactorClipsEachCell(Adafactor):
    """Clamps the cells of the direction instead of its RMS."""

    def clipped(self, direction):
        return np.clip(direction, -self.d, self.d)


class AdafactorRowMeanOverBatch(Adafactor):
    """Takes one mean of the row factors over all the matrices of a batch."""

    def row_mean(self, row):
        return self.mean(row, None)


class AdafactorRowMeanOverWrongAxis(Adafactor):
    """Averages the row factors along their axis of length 1, so that they cancel."""

    def row_mean(self, row):
        return self.mean(row, -1)


class AdafactorRmsOfFirstBlock(Adafactor):
    """Takes each RMS over the first block of a large tensor."""

    def rms(self, x):
        return super().rms(np.ravel(x)[:BLOCK])


class AdafactorScaleAfterDecay(Adafactor):
    """Measures the parameter after it has decayed."""

    def param_scale(self, param):
        return super().param_scale(param * (1 - self.lr * self.weight_decay))


class AdafactorZeroParameterIsStuck(Adafactor):
    """Does not floor the parameter's RMS, so that a parameter of zeros never moves."""

    def param_scale(self, param):
        return self.rms(param)


class AdafactorUncappedRate(Adafactor):
    """Does not cap the learning rate at the reciprocal root of the step."""

    def rate(self, step):
        return self.lr


class NAdamConstantMu(NAdam):
    """Has no schedule: mu is beta1 throughout."""

    def mu(self, step):
        return self.betas[0]


class NAdamScheduleFromZero(NAdam):
    """Runs the schedule one step behind."""

    def mu(self, step):
        return super().mu(step - 1)


class NAdamNoLookAhead(NAdam):
    """Weights the moment by this step's mu instead of the next one's."""

    def weights(self, mu, mu_next, product):
        return super().weights(mu, mu, product)


class NAdamPowerForProduct(NAdam):
    """Raises the latest mu to the step's power instead of keeping a product."""

    def product(self, state, mu):
        return mu ** state["step"]


class NAdamSharedProduct(NAdam):
    """Keeps one product, and advances it once for every parameter."""

    def product(self, state, mu):
        return min(each.get("mu_product", 1.0) for each in self.states) * mu


class NAdamForgetsProduct(NAdam):
    """Restarts the product of mu when it is loaded."""

    needs = "save"

    def load(self, saved):
        super().load([each and each | {"mu_product": 1.0} for each in saved])


class NAdamEpsInsideRoot(NAdam):
    """Adds eps under the root."""

    def denominator(self, v, step):
        return np.sqrt(v / self.correction(self.betas[1], step) + self.held(self.eps))


class NAdamMaximizesTheDecay(NAdam):
    """Negates the gradient after coupled decay, so that maximizing grows the parameter."""

    def decay(self, param, grad):
        return -super().decay(param, -grad) if self.maximize else super().decay(param, grad)


class RAdamSwitchesAtFour(RAdam):
    """Rectifies as soon as rho exceeds 4."""

    def rectifies(self, rho, step):
        return rho > 4


class RAdamSwitchesLate(RAdam):
    """Tests the previous step's rho, and so rectifies one step late."""

    def rectifies(self, rho, step):
        beta2 = self.betas[1]
        return step > 1 and self.rho(2 / (1 - beta2) - 1, beta2, step - 1) > 5


class RAdamRoundsRho(RAdam):
    """Rounds rho before the test, so that 4.996 counts as 5."""

    def rectifies(self, rho, step):
        return round(rho) >= 5


class RAdamWaits(RAdam):
    """Does not move until it can rectify."""

    def unadapted(self, m, m_hat):
        return np.zeros_like(m)


class RAdamUncorrectedStart(RAdam):
    """Does not correct the moment until it rectifies."""

    def unadapted(self, m, m_hat):
        return m


class RAdamRectifierWithoutRoot(RAdam):
    """Leaves the root out of the rectifier."""

    def rectifier(self, rho, rho_inf):
        return super().rectifier(rho, rho_inf) ** 2


class RAdamEpsAfterCorrection(RAdam):
    """Adds eps to the corrected root, as Adam does."""

    def adapted(self, m_hat, v, step):
        return m_hat / (np.sqrt(v / self.correction(self.betas[1], step)) + self.held(self.eps))


class RAdamUncorrectedVariance(RAdam):
    """Does not correct the second moment."""

    def adapted(self, m_hat, v, step):
        return super().adapted(m_hat, v, step) / math.sqrt(self.correction(self.betas[1], step))


class AdamaxStateByGradientPosition(Adamax):
    """Finds its state by a gradient's position among those present (tfjs#8379)."""

    def present(self, grads):
        for position, (param, grad, _) in enumerate(super().present(grads)):
            yield param, grad, self.states[position]


class AdamaxSignedPeak(Adamax):
    """Takes the gradient's positive part for its absolute value."""

    def peak(self, u, grad, beta2, eps):
        return np.maximum(beta2 * u, np.maximum(grad, 0) + eps)


class AdamaxPeakNeverDecays(Adamax):
    """Keeps the largest gradient for ever."""

    def peak(self, u, grad, beta2, eps):
        return super().peak(u, grad, 1.0, eps)


class AdamaxPeakOverTensor(Adamax):
    """Takes the maximum over the whole gradient instead of cell by cell."""

    def peak(self, u, grad, beta2, eps):
        return super().peak(u, np.max(np.abs(widened(grad)), initial=0), beta2, eps)


class AdamaxEpsAccumulates(Adamax):
    """Adds eps after the maximum, so that it builds up in the state."""

    def peak(self, u, grad, beta2, eps):
        return super().peak(u, grad, beta2, 0.0) + eps


class AdamaxUncorrected(Adamax):
    """Does not correct the first moment."""

    def correction(self, beta, step):
        return 1.0


class AdamaxCorrectsBoth(Adamax):
    """Corrects the peak as if it were an average."""

    def move(self, m, u, step):
        return super().move(m, u, step) * self.correction(self.betas[1], step)


class AdadeltaEpsOutsideRoots(Adadelta):
    """Adds eps after each root."""

    def delta(self, grad, v, w, eps):
        return (np.sqrt(w) + eps) / (np.sqrt(v) + eps) * grad


class AdadeltaRatioUpsideDown(Adadelta):
    """Swaps the two averages in the ratio."""

    def delta(self, grad, v, w, eps):
        return super().delta(grad, w, v, eps)


class AdadeltaAccumulatesTheMove(Adadelta):
    """Accumulates delta after it is multiplied by the learning rate."""

    def accumulated(self, w, delta, grad):
        return super().accumulated(w, self.lr * delta, grad)


class AdadeltaAccumulatesTheGradient(Adadelta):
    """Feeds the gradient to both averages."""

    def accumulated(self, w, delta, grad):
        return super().accumulated(w, grad, grad)


class AdadeltaAccumulatesTheMean(Adadelta):
    """Accumulates the tensor's mean square of delta in every cell."""

    def accumulated(self, w, delta, grad):
        return super().accumulated(w, self.norm(delta) / math.sqrt(max(w.size, 1)), grad)


class AdadeltaIgnoresRate(Adadelta):
    """Has no learning rate, as in the paper, but accepts one."""

    def move(self, delta):
        return delta


class AdadeltaDecoupledDecay(Adadelta):
    """Shrinks the parameter instead of adding the decay to the gradient."""

    decoupled_weight_decay = True


class AdadeltaClimbs(Adadelta):
    """Subtracts the paper's delta, which already has the minus sign."""

    def delta(self, grad, v, w, eps):
        return -super().delta(grad, v, w, eps)
