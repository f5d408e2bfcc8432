"""screen.py [COLUMNS]: fails unless the report on the standard input fits one screen, and copies it."""

import sys
import unicodedata


def width(line: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in line)


text = sys.stdin.read()
lines = text.splitlines()
columns = int(sys.argv[1]) if sys.argv[1:] else 120
assert 5 < len(lines) <= 45, f"{len(lines)} lines:\n{text}"
assert max(map(width, lines)) <= columns, f"over {columns} columns:\n{text}"
print(text, end="")
