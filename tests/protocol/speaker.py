"""The program's side of the protocol, for a class of the subject shape. It shares no code with
steplaw's side, and is as naive as the protocol allows: it shows every buffer, whole, every time.
"""

from functools import partial

import numpy as np

from steplaw.numbers.arrays import dtype_of
from steplaw.numbers.formats import FORMATS
from steplaw.rules.options import spell
from steplaw.running.owners import Owners

NAMED = {name: dtype_of(fmt) for name, fmt in FORMATS.items()}
ANSWERED = ("start", "step", "configure", "group", "save", "load")


def greeting_of(rule, **changes):
    options = " ".join(option.name for option in rule.options)
    said = {"formats": " ".join(NAMED), "rules": rule.name, "options": options}
    said |= {"changeable": options, "features": "save state sparse groups"} | changes
    return "".join(["steplaw-program 1\n", *(f"{k} {v}\n" for k, v in said.items()), "ready\n"])


def results_of(rule, build, cases, **offer):
    """What the program prints, given the text of a file of cases."""
    printed = [greeting_of(rule, **offer).strip()]
    for verb, *words in map(str.split, cases.splitlines()[1:]):
        if verb == "case":
            machine = Machine(rule, build, NAMED[words[2]])
            printed.append(f"begin {words[0]}")
        elif verb == "end":
            printed.append("ended")
        elif verb != "#" and machine:
            try:
                with np.errstate(all="ignore"):
                    getattr(machine, f"do_{verb}")(*words)
                    printed += machine.answer() if verb in ANSWERED else []
            except (ValueError, NotImplementedError, ArithmeticError) as error:
                kinds = {ValueError: "refused", NotImplementedError: "unsupported"}
                printed.append(f"{kinds.get(type(error), 'crashed')} {error}")
                machine = None
    return "\n".join(printed) + "\n"


def decoded(words, dtype):
    return np.array([int(word, 16) for word in words], f"u{dtype.itemsize}").view(dtype)


def encoded(cells):
    size = cells.itemsize
    return f"{cells.size} {cells.view(f'u{size}').astype(f'>u{size}').tobytes().hex(' ', size)}"


class Machine:
    def __init__(self, rule, build, dtype):
        self.rule, self.dtype = rule, dtype
        self.build = partial(Owners, build) if rule.setting_keywords else build
        self.next_dtype, self.scaling = dtype, {}
        self.options = {option.name: option.default for option in rule.options}
        self.buffers, self.views, self.params, self.keywords = {}, {}, {}, {}
        self.grads, self.previous, self.rows, self.changed = {}, {}, {}, set()

    def answer(self):
        for number, buffer in self.buffers.items():
            yield f"cells {number} 0 {encoded(buffer)}"
        for index, state in enumerate(self.instance.state()):
            for name, value in state.items():
                yield f"state {index} {name} float64 {encoded(np.ravel(value).astype(float))}"
        yield "ok"

    def view(self, *words):
        if words not in self.views:  # a parameter that is listed twice is one object
            number, offset, rank, *rest = map(int, words[1:])
            dtype = self.buffers[number].dtype
            size = dtype.itemsize
            strides = [size * each for each in rest[rank:]]
            raw = self.buffers[number].view(np.uint8)
            bits = np.ndarray(rest[:rank], f"u{size}", raw, size * offset, strides)
            self.views[words] = bits.view(dtype)
        return self.views[words]

    def do_with(self, name, word):
        self.keywords[name] = word

    def do_option(self, name, word):
        option = next(o for o in self.rule.options if name in (o.name, *o.aliases))
        value = float(decoded([word], np.dtype(float))[0])
        self.options[option.name] = bool(value) if option.is_flag else value
        self.changed.add(option.name)

    def do_buffer(self, number, size, fill):
        buffer = self.buffers.setdefault(int(number), np.empty(int(size), self.next_dtype))
        buffer[:], self.next_dtype = decoded([fill], buffer.dtype), self.dtype

    def do_format(self, name):
        self.next_dtype = NAMED[name]

    def do_scale(self, found_inf, word):
        scale = float(decoded([word], np.dtype(float))[0])
        self.scaling = {"grad_scale": scale, "found_inf": found_inf == "1"}

    def do_cells(self, number, first, count, *words):
        buffer = self.buffers[int(number)]
        buffer[int(first) :][: int(count)] = decoded(words, buffer.dtype)

    def do_copy(self, number, source):
        self.buffers[int(number)] = self.buffers[int(source)].copy()
        self.params = {}

    def do_param(self, index, *view):
        self.params[int(index)] = self.view(*view)

    def do_grad(self, index, *view):
        self.grads[int(index)] = self.view(*view)

    def do_previous(self, index, *view):
        self.previous[int(index)] = self.view(*view)

    def do_table(self, name, *view):
        self.keywords[name] = self.view(*view)

    def do_rows(self, index, dtype, *words):
        rank, *numbers = map(int, words)
        self.rows[int(index)] = np.array(numbers[rank:], dtype).reshape(numbers[:rank])

    def do_lists(self, name, count, *words):
        numbers = map(int, words)
        lists = [[next(numbers) for _ in range(next(numbers))] for _ in range(int(count))]
        self.keywords[name] = lists

    def do_start(self):
        options = spell(self.rule.upstream_spellings, self.options)
        self.instance = self.build(list(self.params.values()), **self.keywords, **options)
        self.joined, self.changed = len(self.params), set()

    def do_step(self, count):
        grads, previous = ([d.get(i) for i in self.params] for d in (self.grads, self.previous))
        for _ in range(int(count)):
            if self.rows:
                pairs = {i: (rows, grads[i]) for i, rows in self.rows.items()}
                self.instance.step_sparse([pairs.get(i) for i in self.params])
            else:
                self.instance.step(
                    grads, *[previous] * self.rule.takes_two_gradients, **self.scaling
                )
        self.grads, self.previous, self.rows, self.scaling = {}, {}, {}, {}

    def do_group(self):
        options = spell(self.rule.upstream_spellings, self.options)
        self.instance.add_group(list(self.params.values())[self.joined :], **options)
        self.joined, self.changed = len(self.params), set()

    def do_configure(self, *group):
        spellings = [s for s in self.rule.upstream_spellings if self.changed & set(s.options)]
        which = {"group": int(group[0])} if group else {}
        self.instance.configure(**which, **spell(spellings, self.options))
        self.changed = set()

    def do_save(self):
        self.saved = self.instance.save()

    def do_load(self):
        self.instance.load(self.saved)
