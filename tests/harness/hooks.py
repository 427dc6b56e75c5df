"""Reads the shim's tables of hooks."""
import re

from simnode import ROOT


def table(path):
    """Each line's kind, name and the rest, with the tables that it includes."""
    text = (ROOT / "shim/api" / path).read_text()
    rows = re.findall(r"^(\w+)\((\w+)(?:, (.*))?\)$", text, re.M)
    return rows + [row for included in re.findall(r'^#include "api/(.*)"', text, re.M) for row in table(included)]
