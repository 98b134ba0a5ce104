"""Exactly which options the shipped constructors refuse, among all float64 values."""

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import z3

from proofs.provers.floats import FORMATS, Claim, Inputs, converted, for_all
from proofs.provers.refusals import refuses
from proofs.provers.solver import Term
from proofs.theorem import Claims, by_z3
from steplaw import optim
from steplaw.interface import signatures
from steplaw.numbers.formats import FLOAT32, FLOAT64

Terms = Mapping[str, Term]


def _exactly(
    build: Callable[..., object], names: str, condition: Callable[[Terms], Term], **fixed: Any
) -> Claims:
    """That `build` refuses the named options exactly under the condition."""

    def claim(x: Inputs) -> Claim:
        options = {name: x.option(name) for name in names.split()}
        terms = {name: x.option_term(value) for name, value in options.items()}
        if "beta1" in options:
            options["betas"] = options.pop("beta1"), options.pop("beta2")
        if "eps1" in options:
            options["eps"] = options.pop("eps1"), options.pop("eps2")
        attempt = partial(build, [np.zeros(1, x.fmt.name)], **fixed)
        return Claim(refuses(attempt, options) == condition(terms))

    return (for_all(fmt, claim, circuits=True) for fmt in FORMATS)


def _below_zero(x: Term) -> Term:
    """On the bits, so that the claim does not lean on the comparison that the code makes."""
    bits, size = z3.fpToIEEEBV(x), x.ebits() + x.sbits()
    minus_zero, minus_infinity = 1 << (size - 1), (1 << size) - (1 << (x.sbits() - 1))
    return z3.And(z3.Not(z3.fpIsNaN(x)), z3.UGT(bits, minus_zero), z3.ULE(bits, minus_infinity))


def _below_zero_or_nan(x: Term) -> Term:
    return z3.Or(_below_zero(x), z3.fpIsNaN(x))


@by_z3("sgd", control="-0.0 is said to be refused too", refused=z3.fpIsNegative)
def sgd_refusals(refused: Callable[[Term], Term] = _below_zero) -> Claims:
    """The constructor refuses exactly: an lr, momentum or weight_decay below zero as a float64
    (so -1e-50, but not -0.0, NaN or +inf); and nesterov with a momentum of zero or a dampening that
    is not zero."""

    def condition(nesterov: bool, o: Terms) -> Term:
        unfit = z3.Or(z3.fpIsZero(o["momentum"]), z3.Not(z3.fpIsZero(o["dampening"])))
        negative = (refused(o[name]) for name in ("lr", "momentum", "weight_decay"))
        return z3.Or(*negative, z3.And(nesterov, unfit))

    for nesterov in (False, True):
        names = "lr momentum dampening weight_decay"
        yield from _exactly(optim.SGD, names, partial(condition, nesterov), nesterov=nesterov)


class _Admitting(signatures.SGD):
    """Admits a step as SGD does, and then does no arithmetic."""

    def _update(self, *_: Any, **__: Any) -> None:
        return


@by_z3("sgd", control="+inf is said to be refused too", spares_infinity=False)
def sgd_step_refusals(spares_infinity: bool = True) -> Claims:
    """Of the rates that the constructor accepts, a step refuses exactly those that are finite and
    above the largest number of the parameter's format: none in float64."""

    def claim(x: Inputs) -> Claim:
        cells, lr = [np.zeros(1, x.fmt.name)], x.option_term(x.option("lr"))
        refused = refuses(lambda lr: _Admitting(cells, lr).step(cells), {"lr": x.option("lr")})
        spared = z3.And(spares_infinity, z3.fpIsInf(lr))
        too_large = z3.And(lr > converted(FLOAT64, x.fmt.largest), z3.Not(spared))
        return Claim(refused == too_large, [z3.Not(_below_zero(lr))])

    return (for_all(fmt, claim, circuits=True) for fmt in FORMATS)


@by_z3("sgd.tape", control="the float64 is said to be tested, as in PyTorch", fmt=FLOAT64)
def tape_refusals(fmt: Any = FLOAT32) -> Claims:
    """A rate is refused exactly when its bits as a float32 lie above 0x80000000 and up to
    0xFF800000, which is when it is below -2^-150. So -1e-50, -0.0, NaN and +inf are accepted."""
    yield from _exactly(optim.TapeSGD, "lr", lambda o: _below_zero(converted(fmt, o["lr"])))
    yield from _exactly(optim.TapeSGD, "lr", lambda o: o["lr"] < converted(FLOAT64, -(2.0**-150)))


@by_z3("sgd.keras", control="a NaN momentum is said to be refused", refused=_below_zero_or_nan)
def keras_refusals(refused: Callable[[Term], Term] = _below_zero) -> Claims:
    """The constructor refuses exactly a momentum below 0 or above 1. It accepts every rate."""
    names = "learning_rate momentum weight_decay"
    return _exactly(optim.KerasSGD, names, lambda o: refused(o["momentum"]) | (o["momentum"] > 1))


_PERMISSIVE: Mapping[Callable[..., object], str] = {
    optim.ExecuTorchSGD: "lr momentum dampening weight_decay",
    optim.AutodiffSGD: "lr",
    optim.OnnxMomentum: "lr alpha beta norm_coefficient",
    optim.Storm: "k w c",
    optim.Caffe2Storm: "lr momentum beta grad_sq_init",
}


@by_z3(
    "sgd.executorch",
    "sgd.autodiff",
    "sgd.onnx",
    "storm",
    "storm.caffe2",
    control="PyTorch's SGD",
    optimizers={optim.SGD: "lr"},
)
def no_number_is_refused(optimizers: Mapping[Callable[..., object], str] = _PERMISSIVE) -> Claims:
    """The constructor accepts every float64 for every numeric option: negative, infinite or NaN."""
    for build, names in optimizers.items():
        yield from _exactly(build, names, lambda _: False)


@by_z3("regression", control="NaN is said to be refused too", refused=_below_zero_or_nan)
def regression_refusals(refused: Callable[[Term], Term] = _below_zero) -> Claims:
    """Of all numbers, the constructor refuses exactly an lr, momentum or eps below zero. So -0.0,
    NaN and +inf are accepted."""

    def build(params: list[Any], **options: Any) -> object:
        return optim.Regression(params, np.stack(params), params[0], [[0]], **options)

    return _exactly(build, "lr momentum eps", lambda o: z3.Or(*map(refused, o.values())))


@by_z3(
    "adam",
    "adamw",
    "adagrad",
    "rmsprop",
    "nadam",
    "radam",
    "adamax",
    "lion",
    "lamb",
    control="NaN is said to be accepted, as by SGD",
    refused=_below_zero,
)
def adaptive_refusals(refused: Callable[[Term], Term] = _below_zero_or_nan) -> Claims:
    """The constructor refuses exactly: a numeric option that is NaN or below zero; and a beta of 1
    or more. So rates of -0.0 and +inf are accepted, and so is an RMSprop alpha above 1."""

    def condition(o: Terms) -> Term:
        betas = (value >= 1 for name, value in o.items() if name.startswith("beta"))
        return z3.Or(*map(refused, o.values()), *betas)

    own: Mapping[Callable[..., object], str] = {
        optim.Adam: "eps beta1 beta2",
        optim.AdamW: "eps beta1 beta2",
        optim.Adagrad: "eps lr_decay initial_accumulator_value",
        optim.RMSprop: "eps alpha momentum",
        optim.NAdam: "eps beta1 beta2 momentum_decay",
        optim.RAdam: "eps beta1 beta2",
        optim.Adamax: "eps beta1 beta2",
        optim.Lion: "beta1 beta2",
        optim.Lamb: "eps beta1 beta2",
    }
    for build, names in own.items():
        yield from _exactly(build, f"lr weight_decay {names}", condition)


@by_z3("adadelta", control="a rho of 1 is said to be refused, as a beta is", too_large=operator.ge)
def adadelta_refusals(too_large: Callable[[Term, int], Term] = operator.gt) -> Claims:
    """The constructor refuses exactly: an option that is NaN or below zero; and a rho above 1."""

    def condition(o: Terms) -> Term:
        return z3.Or(*map(_below_zero_or_nan, o.values()), too_large(o["rho"], 1))

    return _exactly(optim.Adadelta, "lr rho eps weight_decay", condition)


@by_z3("adafactor", control="a d of 1/2 is said to be accepted", is_long=True, least=0.5)
def adafactor_refusals(least: float = 1) -> Claims:
    """Of all numbers, the constructor refuses exactly: NaN; a beta2_decay above zero; any other
    option below zero; and a d below 1."""

    def condition(o: Terms) -> Term:
        turned = {**o, "beta2_decay": -o["beta2_decay"]}
        return z3.Or(*map(_below_zero_or_nan, turned.values()), o["d"] < least)

    return _exactly(optim.Adafactor, "lr beta2_decay eps1 eps2 d weight_decay", condition)


@by_z3(
    "muon",
    control="a negative eps is said to be refused too",
    checked="lr weight_decay momentum eps",
)
def muon_refusals(checked: str = "lr weight_decay momentum") -> Claims:
    """Of all values of lr, weight_decay, momentum and eps, the constructor refuses exactly one of
    the first three that is NaN or below zero. It accepts every eps, and a momentum above 1."""

    def build(params: list[Any], **options: Any) -> object:
        return optim.Muon([np.stack(params)], **options)

    def condition(o: Terms) -> Term:
        return z3.Or(*(_below_zero_or_nan(o[name]) for name in checked.split()))

    return _exactly(build, "lr weight_decay momentum eps", condition)
