"""--help, the man pages and the completion."""
import re
import shlex

import pytest
from installing import run
from simnode import ROOT, TOOL

pytestmark = pytest.mark.needs("packaging")

# doctor's word to its own child, and the flags of condor_gpu_discovery that `condor inventory` only tolerates.
UNLISTED = {"probe", "diagnostic", "dirty-environment", "dynamic", "mixed", "opencl", "verbose"}


def find_helps(*command):
    text = run(TOOL, *command, "--help").out
    found = {command: text}
    if " COMMAND [OPTION]" in text.splitlines()[0]:
        for member in re.findall(r"^  ([a-z]+) ", text, re.M):
            found.update(find_helps(*command, member))
    return found


@pytest.fixture(scope="module")
def helps():
    return find_helps()


def options_in(text):
    """Of the usage lines and the table."""
    terms = re.findall(r"^usage: .*|^ {7}\S*.*\[.*|^  -(?:\S| (?! |[a-z]))+", text, re.M)
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", " ".join(terms)))


def page(name):
    result = run("sh", "-ec", f"scdoc <config/man/{name}.scd | groff -man -ww -Tascii -P-cbou -rLL=400n", cwd=ROOT)
    assert result.err == ""
    return result.out


def terms_in(text):
    """The words of the lines that head an indented paragraph."""
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"^ {7}(\S.*)\n {11}\S", text, re.M))))


def source_of(*patterns):
    return "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))


def complete(line, **variables):
    """A line that ends in a space starts a new word. Asking for file names shows as <default>."""
    words = [str(TOOL), *re.findall(r"=|[^ =]+", line), *[""] * (line[-1:] in " ")]
    return set(run("env", *(f"{name}={value}" for name, value in variables.items()), "bash", "-c", f"""
        . /usr/share/bash-completion/bash_completion
        . {ROOT}/config/completion/slotgpu
        compopt() {{ echo "<$2>"; }}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        COMP_LINE={shlex.quote(" ".join(words))} COMP_POINT={len(" ".join(words))}
        _slotgpu {shlex.join([words[0], words[-1], words[-2]])}
        echo "${{COMPREPLY[@]}}" """).out.split())


def test_the_help_has_every_command_and_option_of_the_source(helps):
    source = source_of("tools/**/*.c")
    commands = re.findall(r'(?:SG_COMMAND\(\w+\)|struct sg_command \w+) = \{\s*\.name = "([a-z ]+)"', source)
    assert {" ".join(command) for command in helps} == {"", *commands}
    accepted = set(re.findall(r'\{"([a-z-]+)",\s+\.(?:key|flag|text|count) =', source)) - UNLISTED - {"help"}
    assert len(accepted) > 40
    assert not accepted - {option.lstrip("-") for text in helps.values() for option in options_in(text)}


def test_every_command_has_an_example_of_itself(helps):
    for command, text in helps.items():
        assert text.startswith(" ".join(("usage: slotgpu", *command)))
        assert " ".join(("slotgpu", *command)) in text.partition("\nExample")[2], command


def test_the_commands_page_explains_the_options_of_each_command_and_no_others(helps):
    parts = re.split(r"^   ([a-z][a-z ]*)\n|^[A-Z].*\n", page("slotgpu.1"), flags=re.M)
    sections = dict(zip(parts[1::2], parts[2::2]))
    explained = {name: {term for term in terms_in(text) if term[0] == "-"} for name, text in sections.items() if name}
    assert explained == {" ".join(command): options_in(text) for command, text in helps.items()
                         if " COMMAND [OPTION]" not in text}


@pytest.mark.parametrize("name, heading", [("slots.map", "[slot a]"), ("slots.map", "[gpu 0000:17:00.0]"),
                                           ("slotgpu.conf", "[user ann]")])
def test_a_files_page_explains_every_key(host, name, heading):
    """The message about a wrong key lists the right ones."""
    (host.etc / "slots.map").touch()
    (host.etc / name).write_text(f"{heading}\nwrong = 1\n")
    result = host.tool("map", "--check", host.etc / "slots.map", status=1,
                       env={"SLOTGPU_CONFIG": host.etc / "slotgpu.conf"})
    keys = re.search(r"valid: (.*)\)", result.out + result.err)[1].split(", ")
    assert not set(keys) - terms_in(page(f"{name}.5"))


def test_the_pages_explain_every_variable():
    variables = set(re.findall(r'"(SLOTGPU_[A-Z_]+)"', source_of("shim/**/*.[ch]", "tools/**/*.[ch]")))
    # These are settings of HTCondor's.
    assert variables - terms_in(page("slotgpu.1") + page("libslotgpu.7")) == {
        "SLOTGPU_CARDS", "SLOTGPU_LAYOUT", "SLOTGPU_SITE_WRAPPER"}


def test_the_librarys_page_says_where_the_slot_comes_from():
    assert all(word in page("libslotgpu.7") for word in ("_CONDOR_AssignedGPUs", "SLURM_JOB_GPUS", "/run/slotgpu"))


def test_the_completion_knows_every_command_and_option(helps):
    for command, text in helps.items():
        line = "".join(f"{word} " for word in command)
        members = {other[-1] for other in helps if other and other[:-1] == command}
        assert complete(line + "-") - {"--version"} == options_in(text) | {"--help"}, command
        assert members <= complete(line)


@pytest.mark.parametrize("line, expected", [
    ("con", "condor"),
    ("run --guard ", "error fold abort"),
    ("run --export=u", "uuids"),
    ("run --job x --gu", "--guard"),
    ("run --slot ", "slot1 slot2 slot3 slot4"),
    ("run --weight ", ""),
    ("top --sort u", "use user"),
    ("usage --by g", "group gpu"),
    ("usage --by c", "claimed_user"),
    ("usage --sort w", "wasted"),
    ("map -o ", "<default>"),
    ("inspect ", "<default>"),
    ("inspect --gpu sm_8", "sm_80 sm_86 sm_87 sm_88 sm_89"),
    ("inspect --gpu=gfx94", "gfx940 gfx941 gfx942"),
    ("doctor --image ", "<dirnames>"),
    ("run --gpus 0 -- lintia", "<filenames> lintian"),
    ("run --gpus=0 lintia", "<filenames> lintian"),
])
def test_the_completion_offers_values_files_and_the_jobs_command(line, expected):
    offered = complete(line, SLOTGPU_MAP=ROOT / "config/slots.map")
    assert {word for word in offered if not word.startswith("lintian-")} == set(expected.split())
