"""Addresses and connections, as they may be shown: without the parts that let somebody in."""

import re
from itertools import takewhile
from urllib.parse import unquote

# A Path drops one of the slashes. A scheme has two letters or more, since C:/ is a drive.
_SCHEME = r"[A-Za-z][\w+.-]{1,30}://?"
_ADDRESS = re.compile(rf"({_SCHEME})(.*)", re.DOTALL)
# Quotes and punctuation at its end belong to the sentence.
_ADDRESS_IN_TEXT = re.compile(rf"\b{_SCHEME}\S*[^\s.,:;'\")]")
_LETTERS_AND_DIGITS = re.compile(r"[^\W_]+")
_STATUS = re.compile(r"(?i)\bstatus(?: code)?:? (\d{3})\b")
_TELLING_LENGTH = 4  # shorter runs of letters turn up inside other words by chance


def is_address(source: object) -> bool:
    return bool(_ADDRESS.match(str(source)))


def names_address(text: str) -> bool:
    return bool(_ADDRESS_IN_TEXT.search(text))


def shown(source: object) -> str:
    """A path as it is, and an address without its user, password and query string.

    >>> shown("https://ann:p@ss/word@example.org/log.csv?signature=abc")
    'https://example.org/log.csv'
    """
    text = str(source)
    address = _ADDRESS.fullmatch(text)
    if address is None:
        return text
    scheme, rest = address.groups()
    place = re.split(r"[?#;]", rest)[0]
    if ":" in place and "@" in rest[len(place) :]:
        return f"{scheme}..."  # what looks like the query string may be the rest of a password
    if scheme.startswith(("abfs", "az:")) and ":" not in place.rpartition("@")[0]:
        return scheme + place  # Azure has the container where others have the user
    return scheme + re.sub(r"(?s)^([^/:]*:.*|[^/]*)@", "", place)


def without_secrets(text: str) -> str:
    """A text with each address in it as `shown` gives it."""
    return _ADDRESS_IN_TEXT.sub(lambda address: shown(address[0]), text)


def cause_of(error: BaseException) -> str:
    """What a library says went wrong, in one line.

    Of a failed request, only the status or the opening words are kept. The rest may spell the address in
    any way, and the server's answer may repeat the signature.
    """
    text = str(error).strip()
    line = text.partition("\n")[0]
    if not names_address(text):
        return line
    if status := _STATUS.search(text):
        return f"the server answered with status {status[1]}"
    opening = takewhile(lambda word: not re.search(r"[/?%]", word), line.split())
    return " ".join([*opening, "(the rest is left out, since it names the address)"])


def without_connection(text: str, connection: str) -> str:
    """A driver's message, without any word that has a part of the connection in it.

    Connections have too many spellings to tell which part is the password, so all of it counts as one.

    >>> without_connection("invalid port: 'hunter2'", "postgresql://ann:hunter2/x@db/shop")
    'invalid port: ...'
    """
    secret = _parts(connection)

    def is_safe(word: str) -> bool:
        parts = _parts(word)
        return bool(parts) and not any(_overlap(one, other) for one in parts for other in secret)

    return " ".join(word if is_safe(word) else "..." for word in text.split())


def _parts(text: str) -> set[str]:
    return set(_LETTERS_AND_DIGITS.findall(f"{text} {unquote(text)}".casefold()))


def _overlap(one: str, other: str) -> bool:
    shorter, longer = sorted((one, other), key=len)
    return one == other or (len(shorter) >= _TELLING_LENGTH and shorter in longer)
