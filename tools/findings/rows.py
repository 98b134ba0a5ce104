"""Which real implementations are checked against which rules."""

from dataclasses import dataclass, field
from pathlib import Path

ALL_FORMATS = ("float32", "float64", "bfloat16", "float16")
CLASSES = {
    "sgd": "SGD",
    "adam": "Adam",
    "adamw": "AdamW",
    "adagrad": "Adagrad",
    "rmsprop": "RMSprop",
}
ONNX = "onnx.reference.ops.aionnx_preview_training"
TIMM = "tools.findings.timm_optim"
TFJS = Path(__file__).with_name("tfjs")


@dataclass(frozen=True)
class Row:
    rule: str
    subject: str
    keywords: dict = field(default_factory=dict)
    contract: str = ""  # the words of --precision
    choices: dict = field(default_factory=dict)
    without: tuple = ()

    @property
    def label(self):
        given = (f"{name}={value}" for name, value in self.keywords.items())
        without = (f"without {each}" for each in self.without)
        return " ".join([self.subject.rpartition(":")[2], *given, *self.contract.split(), *without])

    @property
    def dialect(self):
        return " ".join([self.rule, *(f"{name}={value}" for name, value in self.choices.items())])

    @property
    def target(self):
        source, _, name = self.subject.partition(":")
        return ["node", str(TFJS / "program.cjs"), name] if source == "tfjs" else self.subject

    @property
    def precision(self):
        return dict(word.split("=") for word in self.contract.split())

    def name(self, dtype):
        return f"{self.dialect} {self.subject.partition(':')[0]}:{self.label} {dtype}"


@dataclass(frozen=True)
class Library:
    name: str
    packages: tuple[str, ...]  # whose versions matter
    formats: tuple[str, ...]
    rows: list[Row]


ROUNDS_ONCE = "compute=float32 update=nearest"
WITH_CONTRACTS = (
    Library(
        "PyTorch's fused AdamW, under its contract",
        ("torch",),
        ("bfloat16",),
        [Row("adamw", "torch.optim:AdamW", {"fused": True}, f"{ROUNDS_ONCE} state=bfloat16")],
    ),
    Library(
        "torchao",
        ("torchao", "torch"),
        ("bfloat16",),
        [
            Row("adamw", "torchao.optim:AdamW8bit", {}, f"{ROUNDS_ONCE} state=torchao-8bit"),
            Row("adamw", "torchao.optim:AdamW4bit", {}, f"{ROUNDS_ONCE} state=torchao-4bit"),
            Row("adamw", "torchao.optim:AdamWFp8", {}, f"{ROUNDS_ONCE} state=torchao-fp8"),
            Row(
                "adamw",
                "torchao.optim:_AdamW",
                {"bf16_stochastic_round": True},
                "compute=float32 state=bfloat16 update=stochastic",
            ),
        ],
    ),
    Library(
        "optimi",
        ("torch-optimi", "torch"),
        ("bfloat16",),
        [Row("adamw", "optimi:AdamW", {"triton": False}, "update=compensated", {"count": "group"})],
    ),
    Library(
        "bitsandbytes",
        ("bitsandbytes", "torch"),
        ("float32",),
        [
            Row(
                "adamw",
                "bitsandbytes.optim:AdamW8bit",
                {"amsgrad": False},
                "state=bitsandbytes-8bit",
            )
        ],
    ),
)
LIBRARIES = (
    Library(
        "PyTorch",
        ("torch",),
        ALL_FORMATS,
        [
            Row(rule, f"torch.optim:{name}", path)
            for rule, name in CLASSES.items()
            for path in ({"foreach": False}, {"foreach": True}, {"fused": True})
            if not (rule == "rmsprop" and "fused" in path)  # there is none
        ],
    ),
    Library(
        "PyTorch's newer optimizers",
        ("torch",),
        ("float32", "float64", "bfloat16"),
        [
            Row(name.lower(), f"torch.optim:{name}")
            for name in ("NAdam", "RAdam", "Adamax", "Adadelta", "Adafactor", "Muon")
        ],
    ),
    Library(
        "Optax",
        ("optax", "jax"),
        ("float32",),
        [
            *(
                Row(r, f"optax:{r}", how)
                for r in ("sgd", "adam", "adamw")
                for how in ({}, {"jit": True})
            ),
            *(Row(f"{rule}.optax", f"optax:{rule}") for rule in ("adagrad", "rmsprop")),
        ],
    ),
    Library(
        "Keras",
        ("keras", "jax"),
        ("float32",),
        [Row(f"{rule}.keras", f"keras.optimizers:{name}") for rule, name in CLASSES.items()],
    ),
    Library(
        "MLX",
        ("mlx",),
        ("float32",),
        [Row(f"{rule}.mlx", f"mlx.optimizers:{CLASSES[rule]}") for rule in ("adam", "adamw")],
    ),
    Library(
        "ONNX's reference evaluator",
        ("onnx",),
        ("float32", "float64"),
        [
            Row("sgd.onnx", f"{ONNX}.op_momentum:Momentum"),
            Row("adam.onnx", f"{ONNX}.op_adam:Adam"),
            Row("adagrad", f"{ONNX}.op_adagrad:Adagrad"),
        ],
    ),
    Library(
        "pytorch_optimizer",
        ("pytorch_optimizer", "torch"),
        ("float32",),
        [
            Row("sgd", "pytorch_optimizer:SGDW"),
            Row("sgd", "pytorch_optimizer:SGDW", {"weight_decouple": False}),
            Row("adam", "pytorch_optimizer:QHAdam"),  # with its default `nus`, it is Adam
            Row("adamw", "pytorch_optimizer:QHAdam", {"weight_decouple": True}),
        ],
    ),
    Library(
        "timm",
        ("timm", "torch"),
        ("float32",),
        [
            Row("adamw", f"{TIMM}:AdamWLegacy"),
            Row("nadam.timm", f"{TIMM}:NAdamW"),
            Row("radam.timm", f"{TIMM}:RAdamLegacy"),
            Row("lion.timm", f"{TIMM}:Lion"),
            Row("lamb.timm", f"{TIMM}:Lamb", {"max_grad_norm": None}),
            Row("adafactor.timm", f"{TIMM}:Adafactor"),
            Row("rmsprop.timm", f"{TIMM}:RMSpropTF"),
            Row("sgd", f"{TIMM}:SGDW", choices={"decay": "decoupled"}),
            Row("muon.timm", f"{TIMM}:Muon"),
        ],
    ),
    Library(
        "transformers",
        ("transformers", "torch"),
        ("float32",),
        [Row("adafactor.transformers", "transformers:Adafactor", {"relative_step": False})],
    ),
    Library(
        "Keller Jordan's Muon",
        ("muon-optimizer", "torch"),
        ("float32",),
        [
            Row(
                rule,
                "muon:SingleDeviceMuonWithAuxAdam",
                {"use_muon": rule == "muon"},
                choices=choices,
                without=("missing-gradients",),
            )
            for rule, choices in (("muon", {"eps": "added"}), ("adamw", {}))
        ],
    ),
    Library(
        "TensorFlow.js",
        ("@tensorflow/tfjs-core",),
        ("float32",),
        [
            Row("sgd", "tfjs:sgd"),
            Row("adam", "tfjs:adam", choices={"count": "shared"}),
            Row("rmsprop.optax", "tfjs:rmsprop"),
        ],
    ),
    *WITH_CONTRACTS,
)
