"""What rounding does to SmolLM2-135M-Instruct: to its gradient in int16, and to its saved model.

The chats are those of chat_jobs.py. transformers scores each saved folder as it loads by default.
"""

import argparse
import json
import tempfile
from pathlib import Path

import torch
import transformers

import wherry
import wherry.nn.functional as F
from studies import chat_jobs, finetune_budgets
from wherry import models

HELD_OUT = 8


def tokens_of(tokenizer, chat):
    """The ids up to the answer's stop token, and where the answer starts."""
    prompt = tokenizer.apply_chat_template(chat["prompt"], add_generation_prompt=True)["input_ids"]
    answer = tokenizer.encode(chat["completion"][0]["content"], add_special_tokens=False)
    return [*prompt, *answer, tokenizer.eos_token_id], len(prompt)


def gradient_error(ids):
    model, gradients = models.from_pretrained(chat_jobs.MODEL), []
    tokens = wherry.tensor([ids])
    for precision in ("high", "highest"):
        wherry.set_float32_matmul_precision(precision)
        model.zero_grad()
        F.cross_entropy(model(tokens)[0, :-1], tokens[0, 1:]).backward()
        gradients.append(wherry.cat([p.grad.flatten() for p in model.parameters()]))
    return float((gradients[0] - gradients[1]).norm() / gradients[1].norm())


def loss_in_transformers(folder, examples):
    model, losses = transformers.AutoModelForCausalLM.from_pretrained(folder), []
    with torch.no_grad():
        for ids, start in examples:
            logits = model(torch.tensor([ids])).logits[0, start - 1 : -1].float()
            targets = torch.tensor(ids[start:])
            losses.append(torch.nn.functional.cross_entropy(logits, targets, reduction="none"))
    return float(torch.cat(losses).mean())


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(chat_jobs.MODEL)
    with tempfile.TemporaryDirectory(prefix="wherry-benchmark-") as folder:
        train, held_out, out = (Path(folder, name) for name in ("a.jsonl", "b.jsonl", "out"))
        chat_jobs.write_chats("system", 64, chat_jobs.MODEL, train)
        lines = train.read_text().splitlines(keepends=True)
        train.write_text("".join(lines[HELD_OUT:]))
        held_out.write_text("".join(lines[:HELD_OUT]))
        examples = [tokens_of(tokenizer, json.loads(line)) for line in lines[:HELD_OUT]]
        print(
            f"the gradient in int16 is within {gradient_error(examples[0][0]):.2%} of float32's\n"
        )
        print("| trained | rate | before | reported | transformers finds |\n" + "| --- " * 5 + "|")
        for lora, rate in ((None, 5e-6), (None, 3e-4), (16, 2e-5), (16, 2e-3)):
            job = ["--model", chat_jobs.MODEL, "--data", train, "--eval-data", held_out]
            job += ["--out", out, "--steps", 6, "--lr", rate, *(["--lora", lora] if lora else [])]
            result = finetune_budgets.wherry("finetune", *job).summary
            losses = result["eval_loss_before"], result["eval_loss_after"]
            cells = " | ".join(f"{x:.4f}" for x in (*losses, loss_in_transformers(out, examples)))
            print(f"| {'LoRA' if lora else 'all'} | {rate:g} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
