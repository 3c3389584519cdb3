"""Makes a failing program smaller for as long as it fails in the same way."""

from dataclasses import replace

from fuzz.check import check
from fuzz.program import Fault


def _without(program, step, substitute=None):
    """Drop a step. Its users get a substitute, or are dropped too."""
    steps, gone = [], {step.name}
    for other in program.steps:
        if other is step:
            continue
        other = other.renamed(step.name, substitute) if substitute else other
        if other.uses & gone:
            gone.add(other.name)
        else:
            steps.append(other)
    results = dict.fromkeys(substitute if name == step.name else name for name in program.results)
    return replace(program, steps=tuple(steps), results=tuple(name for name in results if name and name not in gone))


def _smaller(program):
    if program.gradient:
        yield replace(program, gradient="")
    if program.fuses:
        yield replace(program, fuses=False)
    if len(program.results) > 1:
        yield from (replace(program, results=(name,)) for name in program.results)
    for step in reversed(program.steps):
        yield _without(program, step)
    tensors = {step.name for step in program.steps if step.op != "number"}
    for step in reversed(program.steps):
        yield from (_without(program, step, name) for name in step.operands if step.name and name in tensors)
    if program.special:
        yield replace(program, special=0.0)
    for at, size in enumerate(program.sizes):
        for less in sorted({less for less in (1, 2, 3, size // 2) if 0 < less < size}):
            yield replace(program, sizes=(*program.sizes[:at], less, *program.sizes[at + 1 :]))


def shrink(program, fault, tries=300):
    """Return the smallest program found, and its fault."""
    tried = set()
    while len(tried) < tries and (other := next((p for p in _smaller(program) if p not in tried), None)):
        tried.add(other)
        try:
            check(other)
        except Fault as found:
            if found.kind == fault.kind:
                program, fault = other, found
    return program, fault
