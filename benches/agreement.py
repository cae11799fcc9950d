"""How often a narrower precision picks f32's token on real weights: `python benches/agreement.py VLAPROF IMAGE...`.

Each token is predicted after f32's own, so one slip counts once. It fails if an arithmetic misses its goal.
"""

import sys
from typing import Any

from common import vlaprof

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
TOKENS = 48
# Each draws a long answer: after its end, the model's guesses mean little.
INSTRUCTIONS = [
    "Describe this image in detail.",
    "List the objects that you see, and say where each one is.",
    "Explain step by step how a robot arm could tidy this scene.",
    "What would be hard to grasp here, and why? Answer at length.",
]
END_OF_ANSWER = 49_279
GOALS = {"--arithmetic=bf16": 0.98, "--arithmetic=int8": 0.90}


def act(image: str, instruction: str, *flags: str) -> Any:
    request = ["--model", MODEL, "--image", image, "--instruction", instruction, "--action-tokens", TOKENS]
    return vlaprof("act", *request, *flags)


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    cases = [(image, instruction) for image in sys.argv[2:] for instruction in INSTRUCTIONS]
    exact = {case: act(*case)["tokens"] for case in cases}
    flags = [f"--precision={name}" for name in ("f16", "bf16", "int8")]
    missed = []
    for flag in [*flags, *GOALS]:
        matches = []
        for case, expected in exact.items():
            found = act(*case, flag, "--follow", ",".join(map(str, expected)))
            length = expected.index(END_OF_ANSWER) + 1 if END_OF_ANSWER in expected else TOKENS
            matches += [ours == theirs for ours, theirs in zip(found["tokens"][:length], expected)]
        share, instructions = sum(matches) / len(matches), found["policy"]["cpu_instructions"]
        print(f"{flag} ({instructions}): {sum(matches)} of {len(matches)} tokens, {share:.1%}", flush=True)
        if share < GOALS.get(flag, 0):
            missed.append(flag)
    if missed:
        sys.exit(f"below the goal: {', '.join(missed)}")


if __name__ == "__main__":
    main()
