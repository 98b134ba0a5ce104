"""Fine-tunes a tiny GPT-2 in several ways, each with a resume. It knows nothing of steplaw.

With `faults`, each run has one instead.
"""

import copy
import hashlib
import math
import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments


def trainer_of(name, seed, optim="adamw_torch_fused", dtype=torch.float32, callbacks=()):
    torch.manual_seed(seed)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "vocab_size": 32, "n_positions": 8}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)).to(dtype)
    data = [{"input_ids": x, "labels": x} for x in torch.randint(32, (64, 8))]
    arguments = TrainingArguments(
        name,
        optim=optim,
        max_steps=8,
        learning_rate=0.02,
        weight_decay=0.1,
        warmup_steps=2,
        max_grad_norm=0.5,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=2,
        save_steps=4,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
    )
    return Trainer(model, arguments, train_dataset=data, callbacks=list(callbacks))


def sound():
    ways = [{}, {"optim": "adafactor"}, {"dtype": torch.bfloat16}]
    for seed, way in enumerate(ways):
        for checkpoint in (None, f"run{seed}/checkpoint-4"):
            trainer = trainer_of(f"run{seed}", seed, **way)
            trainer.train(resume_from_checkpoint=checkpoint)
            cells = torch.cat([p.detach().float().flatten() for p in trainer.model.parameters()])
            print("weights", hashlib.sha256(cells.numpy()).hexdigest())


class BeforeStep5(TrainerCallback):
    def __init__(self, fault):
        self.fault = fault

    def on_step_begin(self, arguments, state, control, model, optimizer, **others):
        if state.global_step == 4:
            self.fault(model, optimizer.optimizer)


def embedding(model):
    return model.transformer.wpe.weight


def repeat_step(model, optimizer):
    def twice(closure=None):
        optimizer.step = once
        once()
        once()

    once, optimizer.step = optimizer.step, twice


def stick_at_zero(model, optimizer):
    def before_step(*_):
        optimizer.param_groups[0]["lr"] = 0.0

    optimizer.register_step_pre_hook(before_step)


def replace_layer(model, optimizer):
    model.transformer.wpe = copy.deepcopy(model.transformer.wpe)


FAULTS = [
    lambda model, optimizer: optimizer.state.clear(),
    lambda model, optimizer: optimizer.state[embedding(model)]["exp_avg"].zero_(),
    lambda model, optimizer: optimizer.state[embedding(model)]["step"].zero_(),
    repeat_step,
    lambda model, optimizer: embedding(model).register_hook(lambda grad: grad * math.nan),
    stick_at_zero,
    replace_layer,
]


def faults():
    for seed, fault in enumerate(FAULTS):
        trainer_of("run", seed, callbacks=[BeforeStep5(fault)]).train()


torch.set_num_threads(1)
faults() if sys.argv[1:] == ["faults"] else sound()
