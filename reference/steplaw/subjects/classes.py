"""A class that has the subject shape already."""

from functools import partial
from typing import Any

from steplaw.errors import CheckError, WrongRuleError
from steplaw.numbers.arrays import Array
from steplaw.optim.reference import Reference
from steplaw.rules.rule import Rule
from steplaw.running.drive import Copying
from steplaw.running.subject import SCALING
from steplaw.subjects import peers
from steplaw.subjects.adapter import Adapter
from steplaw.subjects.devices.libraries import ArrayLibrary, Jax, on_host
from steplaw.subjects.devices.mirror import Mirror
from steplaw.subjects.devices.placement import Placement
from steplaw.subjects.keywords import Keywords, keywords_of
from steplaw.subjects.peers import call_subject


def plain_adapter(rule: Rule, name: str, target: Any, placement: Placement) -> Adapter:
    def has(method: str) -> bool:
        return callable(getattr(target, method, None))

    if not issubclass(type(target), type):
        if callable(target):
            advice = "give --map ARGUMENT=g, or --map ARGUMENT=grads if it takes lists"
            raise CheckError(
                f"{name} is not a class, and as a function it names no gradient: {advice}"
            )
        raise CheckError(f"{name} is an instance of {type(target).__name__}, not a class")
    if not has("step"):
        raise CheckError(f"{name} has no step method")
    library = placement.library()
    is_numpy = library.name == "numpy"
    if isinstance(library, Jax):
        raise CheckError("a class steps in place, which JAX's arrays forbid: name a function")
    if rule.setting_keywords and not is_numpy:
        raise WrongRuleError(f"a subject of {rule.name} is given NumPy arrays only")
    return Adapter(
        target if is_numpy else partial(_InLibrary, library, target),
        keywords_of(target, skip=1),
        keywords_of(target.configure, skip=1) if has("configure") else Keywords(),
        saves=has("save") and has("load"),
        shows_state=has("state"),
        is_of_library=False,
        takes_sparse=has("step_sparse") and is_numpy,
        scaling=SCALING & keywords_of(target.step, skip=1).named,
        takes_contract=issubclass(target, Reference),
        add_group=keywords_of(target.add_group, skip=2) if has("add_group") else None,
        library=library,
    )


@peers.adapter_class
class _InLibrary(Copying):
    """Gives an instance another library's arrays in place of NumPy's."""

    def __init__(
        self, library: ArrayLibrary, build: Any, params: list[Array], /, **keywords: Any
    ) -> None:
        self._mirror = Mirror(library)
        self._instance = call_subject(build, self._mirror.lend_all(params), **keywords)
        self._mirror.collect()

    def step(self, *gradients: list[Array | None], **scaling: object) -> None:
        lent = [[None if g is None else self._mirror.lend(g) for g in each] for each in gradients]
        self._call("step", *lent, **scaling)

    def reload(self) -> None:
        self._mirror.refresh()

    def add_group(self, params: list[Array], **options: object) -> None:
        self._call("add_group", self._mirror.lend_all(params), **options)

    def configure(self, **options: object) -> None:
        self._call("configure", **options)

    def save(self) -> object:
        return self._call("save")

    def load(self, saved: object) -> None:
        self._call("load", saved)

    def state(self) -> list[dict[str, Array]]:
        return [
            {name: on_host(value) for name, value in (each or {}).items() if value is not None}
            for each in self._call("state")
        ]

    def _call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return call_subject(getattr(self._instance, method), *arguments, **keywords)
        finally:  # what a refusal has left behind counts too
            self._mirror.collect()
