"""The keys that the tests plant. Each contains the word "planted", and tests/cli/keys.rs uses them too."""

from support import FIXTURES, read

LEAKY_TEXT = read(FIXTURES / "keys/text.txt").strip()
VARIABLES = dict(line.split("=") for line in read(FIXTURES / "keys/variables.txt").splitlines())
