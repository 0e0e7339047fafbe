"""Text from users' files, made safe to print."""

import re


def printable(text: str) -> str:
    """With control characters spelt out, so that a symbol or a column's name cannot command the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", text)
