"""The consumer's rules for names, checked here because it rejects a record whole."""

import unicodedata

DIGITS_AND_MARKS = ("Nd", "Mn", "Mc", "Me")
MAX_KEY_BYTES = 1024
MAX_CATEGORY_LENGTH = 64
MAX_LABEL_BYTES = 256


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


def checked_labels(**names: str | None) -> dict[str, str]:
    """Returns the names that are set, or raises ValueError for one that the consumer ignores."""
    return {
        setting: name
        for setting, name in names.items()
        if name is not None and utf8_size(setting, name, MAX_LABEL_BYTES) > 0
    }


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
