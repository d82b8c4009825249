"""The consumer's rules for names, checked here because it rejects a record whole."""

import unicodedata

DIGITS_AND_MARKS = ("Nd", "Mn", "Mc", "Me")
MAX_KEY_BYTES = 1024
MAX_CATEGORY_LENGTH = 64


def utf8_size(what: str, text: object, limit: int) -> int:
    """Returns the size of text in UTF-8, or raises ValueError."""
    if not isinstance(text, str):
        raise ValueError(f"{what} must be a str, not {type(text).__name__}")  # noqa: TRY004
    try:
        size = len(text[: limit + 1].encode())
    except UnicodeEncodeError:
        raise ValueError(f"{what} holds half of a surrogate pair") from None
    if size > limit:
        raise ValueError(f"{what} is longer than {limit} bytes")
    return size


def checked_size(category: str, key: str) -> int:
    """Returns the size of a category and a key together, or raises ValueError."""
    size = utf8_size("the category", category, 4 * MAX_CATEGORY_LENGTH)
    if len(category) > MAX_CATEGORY_LENGTH or not all(
        c.isalpha() or c in "_.-" or unicodedata.category(c) in DIGITS_AND_MARKS for c in category
    ):
        raise ValueError("a category is up to 64 letters, digits, '_', '.' and '-'")
    size += utf8_size("the key", key, MAX_KEY_BYTES)
    if not key:
        raise ValueError("the key is empty")
    return size
