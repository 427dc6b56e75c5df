"""The library enters every process of a job, so it holds nothing that only the command or a test uses."""
import re
import subprocess

from simnode import PROGRAMS, ROOT


def is_used_in(symbol, source):
    """A call within a file may be inlined and leave no trace in the object, so the source has to tell."""
    code = re.sub(r"/\*.*?\*/", "", source.read_text(), flags=re.S)
    is_found_by_section = f"SG_LIBRARY({symbol})" in code
    return is_found_by_section or len(re.findall(rf"\b{symbol}\b", code)) != 1


def test_the_library_uses_all_that_it_defines():
    """The compiler finds a static function that nothing calls. This finds the others."""
    sources = {str(PROGRAMS.parent / "obj" / path.relative_to(ROOT).with_suffix(".o")): path
               for path in (ROOT / "shim").rglob("*.c")}
    table = subprocess.run(["nm", "--extern-only", "--portability", "--print-file-name", *sources],
                           check=True, capture_output=True, text=True).stdout
    symbols = re.findall(r"^(.*): (sg_\w+) (\w)", table, re.M)
    used = {symbol for _, symbol, kind in symbols if kind in "Uw"}
    assert len(used) > 200
    assert [f"{sources[name].relative_to(ROOT)}: {symbol}" for name, symbol, _ in sorted(symbols)
            if symbol not in used and not is_used_in(symbol, sources[name])] == []
