"""Every option has a line of help, and one spelling in all the commands."""

from collections import defaultdict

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
