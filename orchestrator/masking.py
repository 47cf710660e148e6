"""Replaces the values of secret environment variables in text before it is stored."""

import functools
import json
import os
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote, unquote

# A shorter value also occurs in ordinary output, where masking would corrupt it.
MIN_SECRET_LENGTH = 6
MIN_NUMERIC_SECRET_LENGTH = 18  # more digits than a printed float has

_SECRET_NAME = re.compile(
    r"(SECRET|PASSWORD|PASSWD|PASSPHRASE|TOKEN|APIKEY|CREDENTIALS?)$"
    r"|(^|_)(KEY|KEY_ID|PASS|PAT|AUTH|DSN|WEBHOOK|WEBHOOK_URL|CONNECTION_STRING)(_?\d+)?$"
    r"|(^|_)(SECRET|PASSWORD|TOKEN)_(?!.*(FILE|PATH|DIR|TYPE|MODE|URL|NAME)$)",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/@\s:]*:([^@\s]+)@")


def find_secrets(environment: Mapping[str, str], names: Iterable[str] = ()) -> dict[str, str]:
    """Return the variable name for each secret value.

    A value is secret if its variable is in ``names`` or is named like a secret, or if it is the
    password in a URL. Each line of a multi-line value is a secret of its own.
    """
    extra_names = set(names)
    secrets: dict[str, str] = {}
    for name, value in environment.items():
        values = _URL_PASSWORD.findall(value) if "://" in value else []
        values += map(unquote, list(values))
        if name in extra_names or _SECRET_NAME.search(name):
            values += value.splitlines()
        for secret in filter(_is_maskable, map(str.strip, values)):
            encodings = secret, json.dumps(secret)[1:-1], quote(os.fsencode(secret), safe="")
            secrets |= dict.fromkeys(encodings, name)
    return secrets


def mask_text(text: str) -> str:
    """Mask this process's secrets, and replace lone surrogates, which UTF-8 cannot encode."""
    masker = _create_masker(tuple(os.environ.items()))
    return masker.mask(text.encode(errors="replace")).decode(errors="replace")


@functools.lru_cache(maxsize=1)
def _create_masker(environment: tuple[tuple[str, str], ...]) -> "SecretMasker":
    return SecretMasker(find_secrets(dict(environment)))


class SecretMasker:
    """Masks a byte stream. The result does not depend on where the stream is split."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._replacements = {
            os.fsencode(value): f"<masked:{name}>".encode(errors="replace")
            for value, name in sorted(secrets.items(), key=lambda item: -len(item[0]))
        }
        self._prefixes = {value[:n] for value in self._replacements for n in range(1, len(value))}
        self._max_length = max(map(len, self._replacements), default=0)
        self._pending = b""

    def mask(self, data: bytes) -> bytes:
        for value, replacement in self._replacements.items():
            data = data.replace(value, replacement)
        return data

    def feed(self, data: bytes) -> bytes:
        """Return the masked data, less a suffix that may be the start of a secret."""
        data = self._pending + data
        line_start = max(data.rfind(b"\n") + 1, len(data) - self._max_length)
        starts = (index for index in range(line_start, len(data)) if data[index:] in self._prefixes)
        split = next(starts, len(data))
        for value in self._replacements if split < len(data) else ():
            start = data.find(value, max(split - len(value) + 1, 0))
            split = start if 0 <= start < split else split  # never split a complete secret
        self._pending = data[split:]
        return self.mask(data[:split])

    def flush(self) -> bytes:
        pending, self._pending = self._pending, b""
        return self.mask(pending)


def _is_maskable(value: str) -> bool:
    is_numeric = re.fullmatch(r"[-+.\deE]+", value)
    return len(value) >= (MIN_NUMERIC_SECRET_LENGTH if is_numeric else MIN_SECRET_LENGTH)
