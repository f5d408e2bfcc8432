"""Turns the help of LLVM's runtime into a file of options with the values that it shows."""

import re
import sys
from pathlib import Path

text = Path(sys.argv[1]).read_text(errors="replace")
for name, value in re.findall(r"^\t(\w+)\n\t\t- .*?\(Current Value: (.*?)\)$", text, re.M | re.S):
    if not name.startswith("include"):
        print(f'{name}="{int(value, 16) if value.startswith("0x") else value}"'.replace("<null>", ""))
