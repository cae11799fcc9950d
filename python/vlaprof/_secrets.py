"""Keeps keys and passwords out of text that is stored. crates/text/src/secrets.rs has the same rules."""

from __future__ import annotations

import os
import re
import urllib.parse

HIDDEN = "[key]"
# A shorter value is a setting such as "true", and would be found all over ordinary text.
FEWEST_KEY_CHARS = 6
OWN_VARIABLES = {"VLAPROF_API_KEY", "OPENPI_API_KEY", "GR00T_API_TOKEN", "HF_TOKEN"}
SECRET_NAME = re.compile(
    "(KEYS?|TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|AUTH|_PASS|_PWD|_PAT)[0-9]*(_|$)", re.I
)
NAME_OF_A_PLACE = re.compile("_(PATH|FILE|DIR|SOCK|URL)$", re.I)
# In each, the group is kept and the rest is secret.
CREDENTIALS = [
    re.compile(pattern, re.I)
    for pattern in [
        r"""(://)(?:[^/\s"']+|[^/\s"':]+:[^\s"'@]{1,256})(?=@)""",
        r"""([a-z0-9_.%+-]:)[^\s/"']{1,256}(?=@[a-z0-9\[])""",
        r"(bearer[ \t]+)[a-z0-9._~+/=-]{6,}",
        r"""(authorization["']?[ \t]*[:=][ \t]*["']?(?:[a-z-]+ )?)[a-z0-9._~+/=-]{8,}""",
        r"()hf_[a-z0-9]{30,}",
        r"""([?&#][a-z0-9_.%-]+=)(?!\[key)[^\s"'&\\|<>)\]}]+""",
    ]
]


def keys() -> list[str]:
    """They are read anew each time, since a program may load them from a file after it has started."""
    found: list[str] = []
    for name in list(os.environ):
        if SECRET_NAME.search(name) and not NAME_OF_A_PLACE.search(name):
            fewest_chars = 1 if name in OWN_VARIABLES else FEWEST_KEY_CHARS
            lines = (line.strip() for line in os.environ.get(name, "").splitlines())
            found.extend(line for line in lines if len(line) >= fewest_chars)
    # An error may quote a key as in a URL, or as in Python's source.
    found += [form for key in found for form in (urllib.parse.quote(key, safe=""), key.replace("\\", "\\\\"))]
    # One key may begin with another.
    return sorted(found, key=len, reverse=True)


def scrub(text: str, is_a_name: bool = False) -> str:
    """It must be called before the text is cut short, or a part of a key would remain."""
    # A setting such as CAMERA_KEY=camera must not rename a stage.
    if secret_values := [key for key in keys() if not (is_a_name and key.isalpha() and len(key) < 16)]:
        text = re.sub("|".join(map(re.escape, secret_values)), HIDDEN, text)
    for pattern in CREDENTIALS:
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return text
