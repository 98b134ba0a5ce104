"""What the runs of a check have shown, and whether that is enough for a verdict."""

import math
from collections import Counter

from steplaw.cases.case import Case, Run, Stop
from steplaw.cases.checks import check_of
from steplaw.cases.plan import Plan
from steplaw.cases.rehearsal import decay_of
from steplaw.judging import symptoms as kinds
from steplaw.judging.judge import Judgement
from steplaw.judging.kinds_of_input import kinds_in, kinds_judged
from steplaw.judging.symptoms import FailedRun
from steplaw.rules.rule import Rule
from steplaw.running.subject import is_refused

MOST_KEPT = 2000  # of one kind in one check, so that a long search stays within memory


class Evidence:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.judged = Counter({check.id: 0 for check in plan.checks})  # cases that could fail
        self.not_judged = Counter[str]()  # those that ran, but in which nothing had to move
        self._finest = {False: math.inf, True: math.inf}  # by whether decay takes part in the move
        self.has_stepped = False
        self.symptoms: list[FailedRun] = []
        self.unsupported: dict[str, list[tuple[Case, Stop]]] = {}  # by origin
        self.state_shown: dict[str, bool] = {}
        self.undecided: list[float] = []  # the resolutions of cases whose bits nothing reproduces
        self._kinds: dict[str, bool] = {}  # of input, with whether one was judged
        self._seen = Counter[tuple[str, kinds.Kind]]()

    @property
    def failures(self) -> list[FailedRun]:
        return [each for each in self.symptoms if not each.symptom.kind.is_note]

    @property
    def resolution(self) -> float:
        """Decay is easy to judge, and must not speak for the gradient's part of a move."""
        return self._finest[False] if self._finest[False] < 1 else self._finest[True]

    @property
    def resolves_only_decay(self) -> bool:
        return self.resolution < 1 <= self._finest[False]

    @property
    def blind_kinds(self) -> list[str]:
        """Those of input on which a subject that stood still would have passed."""
        return sorted(kind for kind, is_judged in self._kinds.items() if not is_judged)

    def add(self, run: Run, judgement: Judgement) -> None:
        case, stop = run.case, judgement.unsupported
        for name, is_shown in judgement.state_shown.items():
            self.state_shown[name] = is_shown or self.state_shown.get(name, False)
        if stop:
            self.unsupported.setdefault(stop.origin or stop.message, []).append((case, stop))
        if judgement.failures or (judgement.could_fail and not stop):
            self.judged[case.check] += 1
        elif not stop:
            self.not_judged[case.check] += 1
        self.has_stepped |= run.has_stepped
        if judgement.is_undecided:
            self.undecided.append(judgement.resolution)
        # Where a failure is only a note, it would not have kept anything from conforming.
        if self._plan.strict or not check_of(self._plan.rule, case).advice:
            self._refine(case, judgement.resolution)
            self._weigh_kinds(run, judgement)
        for symptom in judgement.symptoms:
            self._seen[case.check, symptom.kind] += 1
            if self._seen[case.check, symptom.kind] <= MOST_KEPT:
                self.symptoms.append(FailedRun(case, run.trace, symptom))

    def _weigh_kinds(self, run: Run, judgement: Judgement) -> None:
        rule = self._plan.rule
        if run.trace.stop or is_refused(rule, run.case):
            return
        wanted = {each for each in kinds_in(rule, run.case) if not self._kinds.get(each)}
        self._kinds |= dict.fromkeys(wanted, bool(judgement.failures))
        if wanted and judgement.could_fail and not judgement.failures:
            self._kinds |= dict.fromkeys(kinds_judged(rule, run, judgement.moments, wanted), True)

    def _refine(self, case: Case, resolution: float) -> None:
        if resolution < min(self._finest[False], 1):
            decays = _decays(self._plan.rule, case)
            self._finest[decays] = min(self._finest[decays], resolution)


def _decays(rule: Rule, case: Case) -> bool:
    """Whether its parameters would move without any gradient."""
    if case.setting or not any(param.values.any() for param in case.params):
        return False
    return any(decay_of(rule, options) != 0 for options in case.all_options())


def rounded_up(resolution: float) -> float | None:
    """To two digits. None if a subject that never moves might have passed."""
    if not resolution < 1:
        return None
    unit = 10.0 ** (math.floor(math.log10(resolution)) - 1)
    return min(float(f"{math.ceil(resolution / unit) * unit:.2g}"), 1.0)
