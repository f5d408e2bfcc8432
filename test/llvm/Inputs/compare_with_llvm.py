"""compare_with_llvm.py OUR_PROFILE THEIR_PROFILE THEIR_PROGRAM"""

import sys

import raw_profile


def figures(path, program=None):
    (profile,) = raw_profile.read(path)
    raw_profile.symbolize(profile, program)
    totals = {}
    for block in profile.blocks.values():
        # The program's own frames have source lines, and those of either runtime have none.
        stack = tuple(call for call in block.calls if call[1].startswith("/"))
        if any(function == "main" for function, _ in stack):
            count, size, least, most = totals.get(stack, (0, 0, block.min_size, 0))
            totals[stack] = (count + block.count, size + block.bytes,
                             min(least, block.min_size), max(most, block.max_size))
    return totals


ours, theirs = figures(sys.argv[1]), figures(sys.argv[2], sys.argv[3])
assert len(ours) > 50
differences = [(stack, ours.get(stack), theirs.get(stack))
               for stack in ours.keys() | theirs.keys() if ours.get(stack) != theirs.get(stack)]
assert not differences, (len(differences), differences[:3])
