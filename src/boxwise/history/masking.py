"""Passwords, keys and tokens, replaced by *** in text that is stored."""

import re
from typing import Any

_MASK = "***"

# Names are matched by their ending, so max_tokens and tokenizer are not secrets. Nor are tokens such as pad_token.
_PLAIN_TOKEN = ("pad", "eos", "bos", "unk", "sep", "cls", "mask", "max", "min", "num", "per", "next", "start", "end")
_SECRET_NAME = r"""pass(?:word|wd|phrase)|pwd|secret|credentials?
    |(?:api|access|secret|private|account|auth|license|wandb)[_-]?(?:key|token)|(?:hf|hub|refresh|session)[_-]?token"""
_TOKEN = "".join(rf"(?<!\b{word}[_-])(?<!_{word}[_-])" for word in _PLAIN_TOKEN) + "token"
_NAME = rf"[\w.-]{{0,60}}(?:{_SECRET_NAME}|{_TOKEN})"
_QUOTED = r"""(?:'(?:\\.|[^'\\\n]){0,4000}'|"(?:\\.|[^"\\\n]){0,4000}")+"""
_VALUE = rf"""(?!(?:is|was|must|none|null|true|false)(?![^\s,)}}])|['"]?\{{\w+\}})(?:{_QUOTED}|['"]?[^\s'"]+)"""

# In each, the first group is kept and the second is the secret.
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE | re.VERBOSE)
    for pattern in (
        r"(://[^\s:/]{0,200}:)(?!\d{1,5}/)(\S{1,2000})(?=@)",  # user:password@host
        r"(://)([\w-]{20,2000})(?=@)",  # token@host
        rf"""([?&](?:{_NAME}|key|sig|[\w-]{{0,20}}signature)=)([^\s&'"]+)""",  # in a URL's query
        r"""(\bauthorization['"]?[ ]?[:=][ ]?['"]?(?:(?:bearer|basic|token)[ ]+)?+)([^\s'"]+)""",
        r"(\bbearer[ ]+)(?!token\b)([\w.~+/=-]{6,})",
        r"""((?<![\w-])(?:-u|--user)(?:[ =]|['"],[ ])['"]?[\w.@-]{1,200}:)([^\s'"]+)""",  # as curl takes them
        rf"""('--?{_NAME}=)(?!\{{\w+\}})((?:\\.|'"'"'|[^'\\\n]){{1,4000}})(?=')""",  # one quoted argument
        rf"""((?<![\w.-])-{_NAME}(?:[ ]+|['"],[ ]?))(?!['"]?--)({_VALUE})""",  # a flag, in a line or in a list
        rf"""((?<![\w.?&-]){_NAME}(?:=|[ ]=[ ]))({_VALUE})""",
        rf"""((?<![\w./-])(?!-){_NAME}['"]?:[ ]?)(?=['"]?\w[^\s'"]{{3}}|['"])({_VALUE})""",  # a header, JSON or YAML
        r"""(?-i:()\b((?:sk-|hf_|gh[pousr]_|github_pat_|glpat-|xox[abps]-|AIza)(?=[\w-]{0,200}[A-Z\d])[\w-]{20,}
            |A[KS]IA[A-Z\d]{16}|(?<!-)eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+))""",  # keys with a well-known prefix
    )
]
# Each pattern needs one of these. Most text has none, and skipping it keeps a long log quick to open.
_PREFILTER = re.compile(r"pass|pwd|secret|credential|key|token|sig|auth|bearer|://|-u|eyj|[\w-]{20}")
_SECRET_KEY = re.compile(rf"(?:{_SECRET_NAME}|authorization)$", re.IGNORECASE | re.VERBOSE)
_MIN_SECRET_LENGTH = 4  # a shorter secret is not looked for on its own, since it would match ordinary text


def masked(text: str, declared_in: str = "") -> str:
    """`text` without its secrets. Secrets found in `declared_in`, such as a command, are masked anywhere in it."""
    declared = {
        found[2].strip("'\"") for pattern in _PATTERNS if declared_in for found in pattern.finditer(declared_in)
    }
    for secret in sorted(declared, key=len, reverse=True):
        text = text.replace(secret, _MASK) if len(secret) >= _MIN_SECRET_LENGTH else text
    for pattern in _PATTERNS if _PREFILTER.search(text.lower()) else ():
        text = pattern.sub(_mask_match, text)
    return text


def masked_data(data: Any) -> Any:
    """Plain data with all its text masked, and without the text under keys such as "password"."""
    if isinstance(data, str):
        return masked(data)
    if isinstance(data, dict):
        return {
            key: _MASK if isinstance(item, str) and _SECRET_KEY.search(str(key)) else masked_data(item)
            for key, item in data.items()
        }
    if isinstance(data, list | tuple):
        flags = [isinstance(item, str) and masked(f"{item} x") == f"{item} {_MASK}" for item in data]
        items = [
            _MASK if is_secret else masked_data(item) for is_secret, item in zip([False, *flags], data, strict=False)
        ]
        return tuple(items) if isinstance(data, tuple) else items
    return data


def _mask_match(found: re.Match[str]) -> str:
    quote = found[2][0] if found[2][0] in "'\"" else ""
    return f"{found[1]}{quote}{_MASK}{quote}"
