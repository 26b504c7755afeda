"""Detection of characters that an editor displays as a space or not at all."""

import re
import unicodedata

_INVISIBLE_CATEGORIES = {"Zs", "Zl", "Zp", "Cf", "Cc"}
_BLANK_GLYPHS = "\u115f\u1160\u2800\u3164\uffa0"  # Hangul fillers and the blank Braille pattern


def is_invisible(character: str) -> bool:
    """Return whether `character` is blank or zero-width, and not YAML's own whitespace."""
    is_blank = unicodedata.category(character) in _INVISIBLE_CATEGORIES or character in _BLANK_GLYPHS
    return is_blank and character not in " \t\r\n"


def describe_character(character: str) -> str:
    """Return the code point and name of `character`, such as `U+00A0 NO-BREAK SPACE`."""
    return f"U+{ord(character):04X} {unicodedata.name(character, '(a control character)')}"


def find_misplaced_character(scalar: str) -> str | None:
    """Return an invisible character that stands where YAML expects whitespace in the unquoted `scalar`."""
    boundaries = re.findall(r"(?:^|(?<=:)|(?<=^-))[^ -~]|[^ -~](?=#|\Z)", scalar)
    return next(filter(is_invisible, boundaries), None)


def describe_invisible_characters(content: bytes) -> dict[int, str]:
    """Return, by line number, a sentence that names the first invisible character on each line with one."""
    encoding = "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    sentences: dict[int, str] = {}
    for line_number, line in enumerate(content.decode(encoding, "replace").split("\n"), start=1):
        if character := next(filter(is_invisible, line), None):
            sentences[line_number] = (
                f"Line {line_number}, column {line.index(character) + 1} has the invisible character "
                f"{describe_character(character)}. Delete it, or replace it with an ordinary space."
            )
    return sentences
