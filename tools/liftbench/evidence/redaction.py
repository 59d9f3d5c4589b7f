"""Keeps secrets out of what we write. A fingerprint stands in for each, so that a changed one is still seen."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache

_SECRET_NAME = r"(?i)key|secret|token(?!s|iz)|passw|pass$|pwd|credential|auth(?!or$)|cookie|(?<![a-z])(pat|dsn)$"
_REFERENCE = r"(\w+ )?\$\{\w+\}"
_RANDOM_WORD = r"(?=[\w+=-]*\d)(?=[\w+=-]*[A-Za-z])[\w+=-]{20,}"
_NAME = r"(?:[_-]key|apikey|secret|token|password|passwd|credentials?|authorization|cookie)"
_VALUE = r"""([^\s"'\\,;&]{4,})"""
# In each, the one group is the secret.
_IN_TEXT = (
    r"://([^/\s:@]{0,200}:[^/\s]{1,500}|[^/\s:@]{16,500})@",
    r"\b((?:sk|pk|gh[opsu]|github_pat|hf|xox[abp])[-_][\w*-]{12,}|AKIA[A-Z0-9]{16}|eyJ[\w-]{10,}\.[\w.-]{10,})",
    r"\bBearer ([\w.~+/=-]{8,})",
    rf"""(?i:{_NAME})\\?["']? ?[=:] ?\\?["']?(?:(?:Bearer|Basic) )?+(?!\$\{{){_VALUE}""",
    rf"""--[a-z-]{{0,30}}(?:key|secret|token|password)(?: |", ?")(?!\$\{{){_VALUE}""",
    rf"[?&](?:key|sig|auth)=(?!\$\{{){_VALUE}",
)
_SHORTEST_KNOWN = 6


@cache
def _in_text() -> re.Pattern[str]:
    return re.compile("|".join(_IN_TEXT))


def fingerprint(secret: str) -> str:
    """Enough to tell two secrets apart, and too little to confirm a guess at one."""
    return f"<secret:{hashlib.sha256(secret.encode()).hexdigest()[:4]}>"


def is_secret(field: str, value: str) -> bool:
    """Whether a setting is a secret, by its name or, among variables and headers, by its look."""
    if re.fullmatch(_REFERENCE, value):
        return False
    if re.search(_SECRET_NAME, field.rpartition(".")[2]):
        return True
    return bool(re.search(r"(env|headers)\.[^.]+$", field) and re.match(_RANDOM_WORD, value))


def redact(text: str, known: Iterable[str] = ()) -> str:
    """Replace the known secrets, and whatever is written as keys and passwords are."""
    for secret in known:
        if len(secret) >= _SHORTEST_KNOWN:
            text = text.replace(secret, fingerprint(secret))
    return _in_text().sub(_replace, text)


def _replace(match: re.Match[str]) -> str:
    secret = match[match.lastindex or 0]
    return match[0] if secret.startswith("<secret:") else match[0].replace(secret, fingerprint(secret))


def excerpt(text: str, limit: int, known: Iterable[str] = ()) -> str:
    """Redacted text of about `limit` characters at most. The middle goes before either end."""
    # Cutting first, with room to spare, bounds the work and leaves no half of a secret at the final cut.
    spare = limit + 4096
    omitted = max(0, len(text) - 2 * spare)
    text = redact(text[:spare] + text[-spare:] if omitted else text, known)
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [{len(text) - limit + omitted} characters omitted] {text[-limit // 2 :]}"
