"""Trains crates/engine/assets/tokenizer.json, the seeded models' tokenizer, on this project's own text.

It is a byte-level BPE, so it covers any language. The templates' words are in the corpus in as many pieces as
the published tokenizers cut them into, so every template keeps its true token count.

    pip install "tokenizers<1" && python scripts/train_tokenizer.py
"""

import re
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

ROOT = Path(__file__).resolve().parent.parent
SPECIAL_TOKENS = [
    "<pad>",
    "<s>",
    "</s>",
    "<bos>",
    "▁",
    "<|im_start|>",
    "<image>",
    "<fake_token_around_image>",
    "<global-img>",
    "<end_of_utterance>",
]
TEMPLATE_WORDS = "In What action should the robot take to Out User Assi stant Task State Action Actions"
ENDING_WORDS = "as much time you need tell me when it is done hold still be careful with your please slowly now"


def corpus() -> list[str]:
    """Every word with and without a space before it, so that a task counts the same alone and in a template."""
    files = ["variants/instructions.txt", "assets/clauses.txt", "assets/clauses-zh.txt"]
    lines = [line for name in files for line in (ROOT / name).read_text("utf-8").splitlines()]
    text = " ".join([TEMPLATE_WORDS, ENDING_WORDS, *(line for line in lines if not line.startswith("#"))])
    words = sorted(set(re.findall(r"[A-Za-z]+|[^\x00-\x7f]", text)))
    return [form for word in words for form in (word, f" {word}")]


def main() -> None:
    tokenizer = Tokenizer(models.BPE())
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.Punctuation("isolated"), byte_level]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=8192, special_tokens=SPECIAL_TOKENS, initial_alphabet=byte_level.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(corpus(), trainer)
    (ROOT / "crates/engine/assets/tokenizer.json").write_text(tokenizer.to_str() + "\n", "utf-8")


if __name__ == "__main__":
    main()
