"""Prints a CSV file as JSON, and fails if a row has more or fewer cells than there are titles."""

import csv
import json
import sys

with open(sys.argv[1], newline="", encoding="utf-8") as file:
    titles, *rows = csv.reader(file, strict=True)
print(json.dumps({"rows": [dict(zip(titles, row, strict=True)) for row in rows]}))
