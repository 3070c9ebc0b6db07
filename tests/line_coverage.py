"""Prints the line coverage of source directories from gcov's JSON, and fails if one is below its minimum.

    gcov --json-format --stdout FILE.gcno... | python3 line_coverage.py DIRECTORY=MINIMUM_PERCENT...
"""

import json
import sys
from collections import defaultdict


def read_lines(stream):
    """Returns {path: {line number: whether it ran}}. A header's line counts once, whichever objects contain it."""
    lines_of_file = defaultdict(lambda: defaultdict(bool))
    for document in filter(str.strip, stream):
        for file in json.loads(document)["files"]:
            for line in file["lines"]:
                lines_of_file[file["file"]][line["line_number"]] |= line["count"] > 0
    return lines_of_file


def print_row(name, has_run):
    """Prints and returns the percentage of true values in `has_run`, which is 0 if there are none."""
    percent = 100 * sum(has_run) / max(len(has_run), 1)
    print(f"{name:<52} {percent:5.1f}% of {len(has_run):4} lines")
    return percent


def main():
    lines_of_file = read_lines(sys.stdin)
    failures = []
    for argument in sys.argv[1:]:
        directory, minimum = argument.split("=")
        paths = sorted(path for path in lines_of_file if path.startswith(f"{directory}/"))
        percent = print_row(directory, [has_run for path in paths for has_run in lines_of_file[path].values()])
        for path in paths:
            print_row(f"    {path}", lines_of_file[path].values())

        if not paths:
            failures.append(f"{directory} has no instrumented lines")
        elif percent < float(minimum):
            failures.append(f"the line coverage of {directory} is {percent:.1f}%, below the minimum of {minimum}%")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
