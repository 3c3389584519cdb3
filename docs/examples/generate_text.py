"""Continue a text with distilgpt2, a token at a time, with a cache of keys and values.

The first run downloads the model (Hugging Face, 350 MB). Give a text to continue your own.
"""

import sys
import time

from pretrained import download
from rich.progress import track
from tokenizers import Tokenizer

import tiops
from tiops.nn import functional as F

MODEL, LAYERS, HEADS, CONTEXT = "distilbert/distilgpt2", 6, 12, 1024
PROMPT, TOKENS = "The old lighthouse keeper looked out to sea and", 20
EXPECTED = " saw a man with a long beard."  # as in PyTorch


def load():
    stored = tiops.load(download(MODEL, "model.safetensors"))
    return {name.removeprefix("transformer."): x for name, x in stored.items() if not name.endswith(".attn.bias")}


@tiops.jit
def step(weights, caches, tokens, positions):
    """Add some tokens to the caches. Return the next one's logits, the likeliest token, and its position.

    The positions are a tensor and the caches keep their size, so one trace serves every token after the prompt.
    """

    def linear(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(x, name):
        return F.layer_norm(x, x.shape[-1], weights[f"{name}.weight"], weights[f"{name}.bias"])

    x = weights["wte.weight"][tokens] + weights["wpe.weight"][positions]
    seen = tiops.arange(caches[0].shape[2]) <= positions[:, None]
    for layer, cache in enumerate(caches):
        qkv = linear(norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
        qkv = qkv.reshape(len(x), 3, HEADS, -1).transpose(1, 2, 0, 3)
        cache[:, :, positions] = qkv[1:]
        mixed = F.scaled_dot_product_attention(qkv[0], cache[0], cache[1], seen)
        x = x + linear(mixed.transpose(1, 0, 2).reshape(x.shape), f"h.{layer}.attn.c_proj")
        hidden = F.gelu(linear(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc"), approximate="tanh")
        x = x + linear(hidden, f"h.{layer}.mlp.c_proj")
    logits = weights["wte.weight"] @ norm(x, "ln_f")[-1]
    return logits, logits.argmax(keepdims=True), positions[-1:] + 1


def generate(weights, prompt, count):
    """Yield each new token, and the logits that it was chosen from."""
    shape = 2, HEADS, len(prompt) + count, weights["wte.weight"].shape[1] // HEADS
    caches = [tiops.zeros(shape) for _ in range(LAYERS)]
    tokens, positions = tiops.to_tensor(prompt), tiops.arange(len(prompt))
    for _ in range(count):
        logits, tokens, positions = step(weights, caches, tokens, positions)
        yield tokens.item(), logits


def main():
    text = " ".join(sys.argv[1:]) or PROMPT
    tokenizer = Tokenizer.from_file(download(MODEL, "tokenizer.json")).compile()
    prompt = tokenizer.encode(text).ids
    if len(prompt) + TOKENS > CONTEXT:
        sys.exit(f"The text has {len(prompt)} tokens, and there is room for {CONTEXT - TOKENS}.")
    tokens, times = [], []
    for token, _ in track(generate(load(), prompt, TOKENS), "Generating", TOKENS, transient=True):
        tokens.append(token)
        times.append(time.perf_counter())
    continuation = tokenizer.decode(tokens)

    print(text + continuation)
    print(f"{(TOKENS - 2) / (times[-1] - times[1]):.1f} tokens a second on '{tiops.get_device()}', once compiled")
    return 0 if text != PROMPT or continuation.startswith(EXPECTED) else 1


if __name__ == "__main__":
    sys.exit(main())
