"""Fine-tunes distilgpt2 on the specs. It knows nothing of steplaw, which audits it as a script."""

from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
STEPS, BATCH, TOKENS = 12, 4, 128

if __name__ == "__main__":
    torch.manual_seed(0)
    text = (Path(__file__).parents[2] / "spec/conformance.md").read_text()
    tokens = torch.tensor(AutoTokenizer.from_pretrained(MODEL)(text)["input_ids"])
    windows = tokens.unfold(0, TOKENS, 1)
    model = AutoModelForCausalLM.from_pretrained(MODEL).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    for _ in range(STEPS):
        batch = windows[torch.randint(len(windows), (BATCH,))]
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        optimizer.step()
