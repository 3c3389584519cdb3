"""GPT-2 in eager PyTorch, with a cache of keys and values: the reference of `docs/examples/generate_text.py`."""

import torch
from torch.nn import functional as F


@torch.inference_mode()
def generate(weights, prompt, count, layers=6, heads=12):
    """Yield each new token, and the logits that it was chosen from."""

    def linear(x, name):
        return torch.addmm(weights[f"{name}.bias"], x, weights[f"{name}.weight"])

    def norm(x, name):
        return F.layer_norm(x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"])

    table = weights["wte.weight"]
    caches = table.new_empty((layers, 2, 1, heads, len(prompt) + count, table.shape[1] // heads))
    tokens, start = torch.tensor(prompt, device=table.device), 0
    for _ in range(count):
        end = start + len(tokens)
        x = table[tokens] + weights["wpe.weight"][start:end]
        for layer, cache in enumerate(caches):
            qkv = linear(norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
            qkv = qkv.view(1, len(x), 3, heads, -1).permute(2, 0, 3, 1, 4)
            cache[..., start:end, :] = qkv[1:]
            mixed = F.scaled_dot_product_attention(qkv[0], *cache[..., :end, :], is_causal=not start)
            x += linear(mixed.transpose(1, 2).reshape(x.shape), f"h.{layer}.attn.c_proj")
            hidden = F.gelu(linear(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc"), approximate="tanh")
            x += linear(hidden, f"h.{layer}.mlp.c_proj")
        logits = F.linear(norm(x[-1], "ln_f"), table)
        tokens, start = logits.argmax().view(1), end
        yield tokens.item(), logits
