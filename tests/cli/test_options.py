"""Every option has a line of help, and one spelling in all the commands."""

import re
from collections import defaultdict
from pathlib import Path

import click
import pytest

from maskgen.cli import main

# Second names, which earlier versions documented.
FORMER = {
    "--rate": "--lr",
    "--batch": "--batch-size",
    "--probability": "--mask-probability",
    "--replace": "--overwrite",
}


def commands(group=main, path=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield f"{path}{name}", command
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")


COMMANDS = dict(commands())
OPTIONS = [
    (name, option)
    for name, command in COMMANDS.items()
    for option in command.params
    if isinstance(option, click.Option)
]


def test_every_command_and_option_has_a_sentence_of_help():
    helps = {name: command.help for name, command in COMMANDS.items()}
    helps |= {f"{name} {option.opts[0]}": option.help for name, option in OPTIONS}
    assert len(helps) > 200
    assert not [name for name, text in helps.items() if len((text or "").split()) < 2]


def test_an_option_is_spelt_alike_in_every_command():
    """Options count as one if they share a spelling or the name of their setting."""
    spellings = defaultdict(set)
    for _, option in OPTIONS:
        words = option.opts + option.secondary_opts
        for key in option.name, *words:
            spellings[key].add(tuple(word for word in words if word not in FORMER))
    assert not {key: found for key, found in spellings.items() if len(found) > 1}


def test_the_manual_names_only_real_options_by_their_first_spelling():
    root = Path(__file__).parents[2]
    scripts = "".join(path.read_text(encoding="utf-8") for path in root.glob("benchmarks/*.py"))
    known = {word for _, option in OPTIONS for word in option.opts + option.secondary_opts}
    known |= {"--help", "--shm-size", *re.findall(r'add_argument\(\s*"([\w-]+)', scripts)}
    for page in root / "README.md", *root.glob("docs/*.md"):
        prose = "".join(page.read_text(encoding="utf-8").split("```")[::2])
        named = set(re.findall(r"--[a-z][\w-]*", " ".join(prose.split("`")[1::2])))
        assert named <= (known if page.stem == "reference" else known - set(FORMER)), page


@pytest.mark.parametrize(("former", "now"), FORMER.items())
def test_a_former_spelling_is_only_a_second_name(former, now):
    assert {option.opts[0] for _, option in OPTIONS if former in option.opts} == {now}


@pytest.mark.parametrize(
    ("command", "words", "setting", "value"),
    [
        ("train", ["--lr", "--rate"], "rate", 0.25),
        ("study", ["--batch-size", "--batch"], "batch", 12),
        ("eval-pairs", ["--batch-size", "--batch"], "batch_size", 12),
        ("apply", ["--mask-probability", "--probability"], "probability", 0.25),
        ("train", ["--mask-probability", "--probability"], "mask_probability", 0.25),
    ],
)
def test_both_spellings_reach_the_setting(command, words, setting, value):
    for word in words:
        context = COMMANDS[command].make_context(None, [word, str(value)], resilient_parsing=True)
        assert context.params[setting] == value
