"""Keeps secrets out of what we write. A fingerprint stands in for each, so that a changed one is still seen."""

import hashlib
import re
from collections.abc import Iterable

_SECRET_NAME = r"(?i)key|secret|token(?!s|iz)|passw|pass$|pwd|credential|auth(?!or$)|cookie|(?<![a-z])(pat|dsn)$"
_REFERENCE = r"(\w+ )?\$\{\w+\}"
_RANDOM_WORD = r"(?=[\w+=-]*\d)(?=[\w+=-]*[A-Za-z])[\w+=-]{20,}"
_NAME = r"(?:[_-]key|apikey|secret|token|password|passwd|credentials?|authorization|cookie)"
_VALUE = r"""([^\s"'\\,;&]{4,})"""
_WORDS = ("key", "secret", "token", "passw", "credential", "authorization", "cookie")
_PREFIXES = ("sk-", "sk_", "gho_", "ghp_", "ghs_", "ghu_", "github_pat_", "hf_", "xoxa-", "xoxb-", "xoxp-")
_IN_TEXT: dict[str, tuple[str, ...]] = {
    r"://([^/\s:@]{0,200}:[^/\s]{1,500}|[^/\s:@]{16,500})@": ("://",),
    rf"\b((?:{'|'.join(_PREFIXES)})[\w*-]{{12,}})": _PREFIXES,
    r"\b(AKIA[A-Z0-9]{16}|eyJ[\w-]{10,}\.[\w.-]{10,})": ("akia", "eyj"),
    r"\bBearer ([\w.~+/=-]{8,})": ("bearer ",),
    rf"""(?i:{_NAME})\\?["']? ?[=:] ?\\?["']?(?:(?:Bearer|Basic) )?+(?!\$\{{){_VALUE}""": _WORDS,
    rf"""--[a-z-]{{0,30}}(?:key|secret|token|password)(?: |", ?")(?!\$\{{){_VALUE}""": _WORDS,
    rf"[?&](?:key|sig|auth)=(?!\$\{{){_VALUE}": ("key=", "sig=", "auth="),
}
"""Each pattern's one group is the secret. Most text holds none of a pattern's hints, and is spared the search."""
_SHORTEST_KNOWN = 6


def fingerprint(secret: str) -> str:
    """Enough to tell two secrets apart, and too little to confirm a guess at one."""
    return f"<secret:{hashlib.sha256(secret.encode()).hexdigest()[:4]}>"


def is_secret(field: str, value: str) -> bool:
    """Whether a setting is a secret, by its name or, among variables and headers, by its look."""
    if re.fullmatch(_REFERENCE, value):
        return False
    names = re.sub(r"\[.*?\]", "", field).split(".")
    if not field.endswith("_name") and any(re.search(_SECRET_NAME, name) for name in names):
        return True
    return bool(re.search(r"(env|headers)\.[^.]+$", field) and re.match(_RANDOM_WORD, value))


def redact(text: str, known: Iterable[str] = ()) -> str:
    """Replace the known secrets, and whatever is written as keys and passwords are."""
    for secret in known:
        if len(secret) >= _SHORTEST_KNOWN:
            text = text.replace(secret, fingerprint(secret))
    lowered = text.lower()
    for pattern, hints in _IN_TEXT.items():
        if any(hint in lowered for hint in hints):
            text = re.sub(pattern, _replace, text)
    return text


def _replace(match: re.Match[str]) -> str:
    whole, secret = match[0], match[1]
    if "<secret" in match.string[max(0, match.start() - 1) : match.end()]:
        return whole
    start, end = (place - match.start() for place in match.span(1))
    return whole[:start] + fingerprint(secret) + whole[end:]


def excerpt(text: str, limit: int, known: Iterable[str] = ()) -> str:
    """Redacted text of about `limit` characters at most. The middle goes before either end."""
    # Cutting first, with room to spare, bounds the work and leaves no half of a secret at the final cut.
    spare = limit + 4096
    omitted = max(0, len(text) - 2 * spare)
    text = redact(text[:spare] + text[-spare:] if omitted else text, known)
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [{len(text) - limit + omitted} characters omitted] {text[-limit // 2 :]}"
