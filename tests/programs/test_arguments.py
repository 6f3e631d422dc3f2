"""On/off flags, lists and constants in a command."""

import argparse
import sys

import pytest

import boxwise as bw
from boxwise.cli.syntax import parse_parameter
from boxwise.programs.inputs import ProgramInputs

PARSER = argparse.ArgumentParser()
PARSER.add_argument("--verbose", action="store_true")
PARSER.add_argument("--use-amp", action="store_true")
PARSER.add_argument("--hidden", type=int, nargs="+")


def parsed(words, texts, params):
    space = {name: parse_parameter(text) for name, text in texts.items()}
    return PARSER.parse_args(ProgramInputs([sys.executable, *words], space).command.fill(params)[1:])


@pytest.mark.parametrize(
    ("word", "texts", "on", "off"),
    [
        ("{--use-amp}", {"use_amp": "true,false"}, {"use_amp": "true"}, {"use_amp": "false"}),
        ("{--use-amp}", {"use-amp": "0,1"}, {"use-amp": 1}, {"use-amp": 0}),
        ("{--use-amp}", {"use_amp": "on,off:when=g=1", "g": "0,1"}, {"use_amp": "on", "g": 1}, {"g": 0}),
        ("{amp}", {"amp": "--use-amp,"}, {"amp": "--use-amp"}, {"amp": ""}),
        ("{amp}", {"g": "yes,no", "amp": "--use-amp:when=g=yes"}, {"g": "yes", "amp": "--use-amp"}, {"g": "no"}),
    ],
)
def test_an_on_off_flag_comes_and_goes_and_leaves_the_flag_before_it(word, texts, on, off):
    for params, expected in [(on, True), (off, False)]:
        arguments = parsed(["--verbose", word], texts, params)
        assert (arguments.use_amp, arguments.verbose) == (expected, True)


def test_a_list_is_one_argument_or_several():
    texts = {"h": "[64,64],[8]:when=g=1", "g": "0,1"}
    assert parsed(["--hidden", "{h...}"], texts, {"h": [64, 64], "g": 1}).hidden == [64, 64]
    assert parsed(["--hidden", "{h...}"], texts, {"g": 0}).hidden is None
    inputs = ProgramInputs([sys.executable, "h={h}", "{s}"], {"h": bw.Choice([[64, 64]]), "s": bw.Choice(["", "a"])})
    assert inputs.command.fill({"h": [64, 64], "s": ""})[1:] == ["h=[64,64]", ""]


@pytest.mark.parametrize(
    ("text", "typed", "parameter"),
    [
        ("[64,64], [128],[]", False, bw.Choice([[64, 64], [128], []])),
        ("[8],[8,8]:ordinal:cheap=[8]", False, bw.Ordinal([[8], [8, 8]], cheap=[8])),
        ("[1,2]:choice", False, bw.Choice([[1, 2]])),
        ('[relu,0.10],["a,]b",[1]],{"k":1,"m":2}', False, bw.Choice([["relu", 0.1], ["a,]b", [1]], {"k": 1, "m": 2}])),
        ('a[0,"b,c"', False, bw.Choice(["a[0", '"b', 'c"'])),
        ("[CLS] a,b", False, bw.Choice(["[CLS] a", "b"])),
        ("1..2:when=h=[8,8],[4]", False, bw.Int(1, 2, when={"h": [[8, 8], [4]]})),
        ("True,false,None,0.10", False, bw.Choice(["True", "false", "None", "0.10"])),
        ("True,false,None,none,0.10,007", True, bw.Choice([True, False, None, "none", 0.1, "007"])),
    ],
)
def test_lists_and_typed_values(text, typed, parameter):
    assert parse_parameter(text, typed) == parameter


@pytest.mark.parametrize(
    ("word", "text", "message"),
    [
        ("{--x}", "1..9", "is an on/off flag, but x has other values"),
        ("a={x...}", "[1],[2]", "an argument of its own"),
        ("{x}", "[1,2],[3", "never closed"),
        ("{x}", "(1,2),(3,4)", "has brackets"),
        ("{x}", "[" * 99, "levels of brackets"),
    ],
)
def test_mistakes(word, text, message):
    with pytest.raises(bw.InputError, match=message):
        parsed([word], {"x": text}, {})


@pytest.mark.slow
def test_a_value_after_an_on_off_flag_ends_the_search_with_the_remedy(boxwise):
    code = (
        "import argparse; p = argparse.ArgumentParser(); p.add_argument('--amp', action='store_true'); p.parse_args()"
    )
    flags = ["--minimize", "loss", "--param", "amp=true,false"]
    exit_code, _, err = boxwise("run", *flags, "--", sys.executable, "-S", "-c", code, "--amp", "{amp}")
    assert exit_code == 2
    assert "write {--amp} in place of --amp {amp}" in err
