"""Help, suggestions and repeated options."""
import re

import pytest


@pytest.mark.parametrize("command", ["usage", "run", "job", "condor", "condor config", "slurm prolog"])
def test_help_with_a_command_is_that_commands_help(host, command):
    assert host.tool("help", *command.split()).out == host.tool(*command.split(), "--help").out


def test_the_help_groups_commands_by_who_uses_them(host):
    groups = {part.split(":")[0]: re.findall(r"^  (\w+)", part, re.M)
              for part in host.tool("help").out.split("\n\nFor ")[1:]}
    assert [(title.split()[1], names[:2]) for title, names in groups.items()] == [
        ("owner", ["doctor", "inspect"]), ("who", ["list", "report"]), ("admin", ["collect", "condor"])]
    assert host.tool("help", "help").out == host.tool("help").out
    assert "unknown command 'frob'" in host.tool("help", "frob", status=2).err


@pytest.mark.parametrize("words, suggested", [
    ("usgae", "usage"), ("tpo", "top"), ("jobs", "job"), ("doc", "doctor"), ("status", None), ("history", None),
    ("ls", None), ("usage --usr x", "user"), ("usage --prometeus", "prometheus"), ("usage --host x", None),
    ("list --user x", None), ("usage -x", None), ("usage --by week", None),
    ("run --gpus none --guard flod true", "fold")])
def test_a_suggestion_is_made_only_when_it_is_close(host, words, suggested):
    result = host.tool(*words.split(), status=None)
    assert result.status and re.findall(r"did you mean (?:--|')(\w+)", result.err) == [suggested] * bool(suggested)


@pytest.mark.parametrize("words, status", [
    ("usage --job a --job b", 2), ("usage --since 7d --since 1d", 2), ("top --sort job --sort use", 2),
    ("run --gpus none --memory 1G --memory 2G true", 125), ("map -o a --output b", 2), ("report -o a -o b", 2),
    ("map --slots 1 --slots 2", 2), ("set 1 --weight 1 --weight 2", 2), ("doctor --job a --job b", 2),
    ("collect --pause 1h --pause 2h", 2), ("condor config --share 0 --share 1", 2)])
def test_two_values_for_one_option_are_an_error(host, words, status):
    assert "is given twice" in host.tool(*words.split(), status=status).err


def test_a_repeat_that_drops_nothing_is_no_error(host):
    result = host.tool("run", "--gpus", "none", "--gpus", "none", "sh", "-c", "echo $0 $1", "--gpus", "1")
    assert result.out == "--gpus 1\n"


def test_the_inventory_takes_the_last_value_and_says_so(nvidia):
    result = nvidia.tool("condor", "inventory", "-tag", "A", "-tag", "B", "-repeat", "2", "-repeat", "3")
    assert "DetectedB=" in result.out and result.err.count("is given twice") == 2
