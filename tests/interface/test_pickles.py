"""An optimizer is pickled and copied through its snapshot. tests/release_2 has older pickles."""

import copy
import pickle
import pickletools

import ml_dtypes
import numpy as np
import pytest

from steplaw import fast, optim
from tests.interface.optimizers import built, stepped, whole_state

COPIES = {"pickle": lambda value: pickle.loads(pickle.dumps(value)), "deepcopy": copy.deepcopy}
CLASSES = {
    **{f"{m.__name__}:{name}": getattr(m, name) for m in (optim, fast) for name in optim.__all__},
    "named dialect": fast.Adam.dialect("adam.keras"),
    "dialect of a dialect": optim.NAdam.dialect("nadam.keras").dialect(decay="coupled"),
}


class Counting(fast.SGD):
    def __init__(self, params, label):
        super().__init__(params, lr=1, momentum=0.5)
        self.label, self._owner = label, [self]


def assert_goes_on_alike(optimizer, params, copied):
    stepped(optimizer, params)
    twin, twin_params = copied((optimizer, params))
    for each in ((optimizer, params), (twin, twin_params)):
        stepped(*each)
    assert whole_state(twin, twin_params) == whole_state(optimizer, params)
    return twin


@pytest.mark.parametrize("how", COPIES)
@pytest.mark.parametrize("name", CLASSES)
def test_a_copy_goes_on_as_the_original_does(name, how):
    twin = assert_goes_on_alike(*built(CLASSES[name]), COPIES[how])
    assert ":" not in name or type(twin) is CLASSES[name]


@pytest.mark.parametrize("update", ["master", "compensated", "stochastic"])
def test_it_keeps_its_contract_seed_and_profile(update):
    how = {"precision": {"update": update}, "seed": 5, "profile": "torch-fma"}
    optimizer, params = built(optim.AdamW, ml_dtypes.bfloat16, **how)
    twin = assert_goes_on_alike(optimizer, params, COPIES["pickle"])
    assert (twin._seed, twin._profile) == (5, optimizer._profile)


@pytest.mark.parametrize("name", CLASSES)
def test_a_pickle_names_nothing_internal(name):
    optimizer, params = built(CLASSES[name])
    stepped(optimizer, params)
    words = [word for _, word, _ in pickletools.genops(pickle.dumps(optimizer))]
    [ours] = [word for word in words if isinstance(word, str) and "steplaw" in word]
    assert ours in CLASSES
    assert [word for word in words if word in vars(optimizer) and word != "dtype"] == []


@pytest.mark.parametrize("how", COPIES)
def test_parameters_that_join_a_copy_are_the_ones_that_move(how):
    optimizer = fast.SGD([np.zeros(2) for _ in range(240)], lr=1)
    pickled = COPIES[how](optimizer)
    del optimizer  # so that new arrays take the addresses of its parameters
    pickled.add_group(new := [np.zeros(2) for _ in range(20)])
    pickled.step([None] * 240 + [np.ones(2)] * 20)
    assert all((p == -1).all() for p in new) and pickled.save()["steps"] == [0] * 240 + [1] * 20


@pytest.mark.parametrize("how", COPIES)
def test_a_parameter_that_is_listed_twice_stays_one(how):
    param, optimizer = COPIES[how](((p := np.zeros(1)), fast.Adagrad([p, p])))
    optimizer.add_group([param])
    optimizer.step([np.ones(1)] * 3)
    assert optimizer.state()[0]["step"] == 3


def test_a_shallow_copy_shares_the_parameters_and_not_the_state():
    optimizer = fast.SGD([p := np.zeros(1)], lr=1, momentum=0.5)
    copy.copy(optimizer).step([np.ones(1)])
    assert p == -1 and optimizer.state() == [{}]


@pytest.mark.parametrize("how", COPIES)
def test_a_subclass_keeps_its_own_attributes(how):
    twin = COPIES[how](Counting([np.zeros(1)], "mine"))
    assert (type(twin), twin.label, twin._owner) == (Counting, "mine", [twin])


def test_a_pickle_of_a_later_release_is_refused():
    optimizer = fast.SGD([np.zeros(1)])
    with pytest.raises(ValueError, match="version 3"):
        optimizer.__setstate__(optimizer.__getstate__() | {"version": 3})
