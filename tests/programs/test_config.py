"""{config} and --template. The filled files are read back with the formats' usual libraries."""

import json
import sys
import tomllib

import pytest
import yaml

import boxwise as bw
from boxwise.programs.config_formats import to_json
from boxwise.programs.template import Template

LOADERS = {"yaml": yaml.safe_load, "toml": tomllib.loads, "json": json.loads}
BY_KEY = {
    "yaml": "a: 1\nopt:\n  x: 0.5  # note\n  z: 2\n",
    "toml": "a = 1\n[opt]\nx = 0.5  # note\nz = 2\n",
    "json": '{"a": 1, "opt": {"x": 0.5, "z": 2}}',
}
TEXTS = [
    "",
    "no",
    "1e-05",
    "007",
    "a: b\nevil: 1",
    '", "evil": "',
    "x'\n[evil]\n#",
    "*a &b !c",
    "é😀\x7f\x85\u2028\\",
    "{x}",
]
VALUES = [1e-05, 1e16, -3e-07, 2.0, 64, True, [64, [1e-05, "on"]], [], {"k: 1": 1e-05}, "word " * 50, *TEXTS]


def template(tmp_path, kind, text, *names):
    (path := tmp_path / f"train.{kind}").write_text(text, encoding="utf-8")
    return Template(path, names, ["folder"])


@pytest.mark.parametrize("kind", LOADERS)
@pytest.mark.parametrize("written", ["0.5", "{x}", '"{x}"'])
def test_a_value_keeps_its_type_and_changes_nothing_else(kind, written, tmp_path):
    filled = template(tmp_path, kind, BY_KEY[kind].replace("0.5", written), "x")
    for value in VALUES:
        text = filled.fill({"x": value})
        assert repr(LOADERS[kind](text)) == repr({"a": 1, "opt": {"x": value, "z": 2}})
        assert "# note" in text or kind == "json"


@pytest.mark.parametrize("kind", LOADERS)
def test_a_placeholder_inside_text_stays_inside_it(kind, tmp_path):
    filled = template(tmp_path, kind, BY_KEY[kind].replace("0.5", '"{folder}/{v}-${v}-{other}"'), "v")
    for text in TEXTS:
        assert LOADERS[kind](filled.fill({"v": text, "folder": "f"}))["opt"]["x"] == f"f/{text}-${{v}}-{{other}}"


def test_json_has_the_same_numbers_for_a_yaml_reader():
    data = {"lr": 1e-05, "list": [-2e-07, 1e22, 1.5e-09], "text": "a 1e-05", "k 1e-05": None}
    assert repr(yaml.safe_load(to_json(data))) == repr(json.loads(to_json(data))) == repr(data)


YAML = """\
# Tuned: {lr}
base: &base
  lr: &lr 1e-3  # the usual
  wd: !!float 1e-4
copy: *lr
other: *lr
layers:
- 1
- 2
blocks:
  - {width: 3, act: relu}
  -
prompt: |
  Be {tone}.
  Think.

empty:
out: runs/{wd}
last: 010
"""


def test_yaml_keeps_its_comments_anchors_and_tags(tmp_path):
    values = {"lr": 1e-05, "wd": 0, "other": 7, "layers": [8], "blocks.0.width": 5, "blocks.1": "a", "empty": 1}
    text = template(tmp_path, "yaml", YAML, *values, "tone").fill(values | {"tone": "brief"})
    assert yaml.safe_load(text) == {
        **{"base": {"lr": 1e-05, "wd": 0}, "copy": 1e-05, "other": 7, "layers": [8]},
        **{"blocks": [{"width": 5, "act": "relu"}, "a"], "prompt": "Be brief.\nThink.\n", "empty": 1},
        **{"out": "runs/0", "last": 8},
    }
    assert text.startswith("# Tuned: {lr}\nbase: &base\n  lr: &lr 1.0e-05  # the usual\n")
    tagged = template(tmp_path, "yaml", "m: !include {x}.yaml\nn: !new:a.B\n  k: 1\n", "x", "k")
    assert tagged.fill({"x": "a", "k": 2}) == 'm: !include "a.yaml"\nn: !new:a.B\n  k: 2\n'


@pytest.mark.parametrize("kind", LOADERS)
def test_an_inactive_parameter_leaves_its_key_and_empties_its_placeholder(kind, tmp_path):
    text = template(tmp_path, kind, BY_KEY[kind].replace("0.5", "{v}"), "v", "z").fill({})
    assert LOADERS[kind](text)["opt"] == ({"z": 2} if kind == "toml" else {"x": None, "z": 2})


@pytest.mark.parametrize(
    ("kind", "text", "names", "message"),
    [
        ("yaml", "a: {lr: 1}\nb: {lr: 2}", ["lr"], "several places: a.lr, b.lr"),
        ("yaml", "a: {{x}}", ["x"], "placeholder in the key a.{x}"),
        ("yaml", "a:\n  b: 1", ["a", "b"], "a and b both fill a"),
        ("yaml", "a: [1\nb: 2", ["a"], "not valid YAML: .*line 2"),
        ("json", '{"a": 1,}', ["a"], "not valid JSON: .*line 1"),
        ("toml", "a = b", ["a"], "not valid TOML"),
        ("json", "[" * 10**5, ["a"], "not valid JSON"),
        ("yaml", "#" * (10**6 + 1), ["a"], "over 1 MB"),
        ("ini", "a = 1", ["a"], "ends with .json"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_mistakes(kind, text, names, message, tmp_path):
    with pytest.raises(bw.InputError, match=message):
        template(tmp_path, kind, text, *names)


READS = "import json, sys; c = json.load(open(sys.argv[1].split('=')[-1])); print('loss=%r' % c.get('opt', c)['x'])"
RUN = ["run", "--minimize", "loss", "--storage", "tune.db", "--n-trials", 2]


def test_config_is_the_params_as_json(boxwise, db):
    params = ["--param", "x=1e-6..1e-4", "--param", "on=True", "--param", "h=[8,8],[4]", "--baseline", "on=false"]
    _, _, err = boxwise(*RUN, *params, "--", sys.executable, "-S", "-c", READS, "{config}")
    study = bw.load(db)
    assert [trial.params["on"] for trial in study.trials] == [False, True]
    for trial in study.trials:
        assert json.loads((study.folder(trial) / "config.json").read_text()) == trial.params
        assert trial.value == trial.params["x"]
    assert f"The config of trial {study.best.number} is {study.folder(study.best)}" in err


@pytest.mark.slow
def test_a_settings_file_names_a_template_that_the_command_has_by_its_own_path(boxwise, db, tmp_path):
    (job := tmp_path / "job").mkdir()
    (job / "train.json").write_text(BY_KEY["json"].replace('"a"', '"seed"'))
    (job / "train.json").chmod(0o600)
    command = json.dumps([sys.executable, "-S", "-c", READS, "--config=./train.json"])
    (job / "tune.toml").write_text(f'command = {command}\ntemplate = "train.json"\n[params]\nx = "2..9"\nseed = 3')
    assert "In train.json, x fills opt.x." in boxwise(*RUN, "job/tune.toml")[2]
    study = bw.load(db)
    assert [trial.value for trial in study.trials] == [trial.params["x"] for trial in study.trials]
    config = study.folder(0) / "config.json"
    assert (json.loads(config.read_text())["seed"], config.stat().st_mode & 0o777) == (3, 0o600)
    assert (
        "no key seeed and no {seeed}; did you mean 'seed'?" in boxwise(*RUN, "job/tune.toml", "--param", "seeed=1")[2]
    )
    assert (
        "opt is a section" in boxwise(*RUN, "--template", job / "train.json", "--param", "opt=a,b", "--", "{config}")[2]
    )
    assert "never uses" in boxwise(*RUN, "job/tune.toml", "--", sys.executable, "{x}")[2]
