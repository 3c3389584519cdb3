"""The programs of a seed."""

from dataclasses import replace

from fuzz.program import Program
from fuzz.writer import SIZES, Writer

_AROUND_BLOCKS = [63, 64, 65, 127, 128, 129]
_LARGE = [(65_537, 2, 1), (1, 66_001, 2), (257, 259, 1)]  # past where the CPU starts its threads


def programs(seed):
    """Return one program at several sizes and on several inputs."""
    writer = Writer(seed)
    rng = writer.rng
    writer.inputs()
    computing = rng.choice([1, 1, 0.15, 0.15])  # a program that mostly moves data needs few new kernels
    weights = {writer.map: 6, writer.fold: 2.5, writer.choose: 1, writer.cast: 1}
    weights = {propose: computing * weight for propose, weight in weights.items()}
    weights |= {writer.view: 3, writer.gather: 1.2, writer.join: 0.6, writer.write: rng.choice([0, 2, 4, 4])}
    outside = writer.state() if writer.simulates else []
    if writer.simulates:
        weights |= {writer.stencil: 5, writer.masked: 1.5, writer.join: 1.5, writer.write: 3}
    length = len(writer.steps) + rng.randint(6, 16)
    while len(writer.steps) < length:
        writer.attempt(rng.choices([*weights], [*weights.values()])[0])
    made = [step.name for step in writer.steps if step.name.startswith("v") and step.name not in writer.hidden]
    written = {step.operands[0] for step in writer.steps if step.kind == "write"}
    results = tuple(
        name for name in made if name not in writer.used or rng.random() < (0.6 if name in written else 0.15)
    )
    gradient = rng.choice(["", "jit(vjp)", "vjp(jit)"]) * (not writer.takes_parts)
    first = Program(tuple(writer.steps), results or (made[-1],), SIZES, seed, 0.0, gradient, writer.fuses)
    if outside:
        held = tuple(name for name in outside if rng.random() < 0.3)
        passed = tuple(name for name in outside if name not in held)
        first = replace(first, results=tuple(dict.fromkeys([*first.results, *outside])), passed=passed, held=held)

    def sizes(*special):
        return tuple(rng.sample([*special, *(rng.randint(2, 4) for _ in range(3 - len(special)))], 3))

    shapes = [SIZES, sizes(), sizes(0), sizes(1), sizes(1, rng.choice([0, 1])), sizes(rng.choice(_AROUND_BLOCKS))]
    found = [
        replace(first, sizes=shape, seed=seed + 2 * at + odd, special=odd * min(0.3, 10 / max(shape) ** 1.5))
        for at, shape in enumerate(shapes)
        for odd in (0, 1)
    ]
    if rng.random() < 0.15:
        found.append(replace(first, sizes=rng.choice(_LARGE), special=rng.choice([0, 1e-4])))
    return found
