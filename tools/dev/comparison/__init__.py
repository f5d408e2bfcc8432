"""The parts of tools/dev/compare-suites."""
