"""The functions that take a study's settings name the same keywords, and pass each of them on."""

import inspect

import pytest

import boxwise as bw
from boxwise.study.settings import Settings
from tests.problems import LINE, bowl


def keywords(function):
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    assert not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters)
    return {one.name: (one.annotation, one.default) for one in parameters if one.default is not one.empty}


def without(signature, *names):
    return {name: described for name, described in signature.items() if name not in names}


def test_the_signatures_agree_in_names_types_and_defaults():
    study = keywords(bw.Study)
    settings = {name: (annotation, None) for name, annotation in Settings.__annotations__.items()}
    assert without(study, "direction", "storage", "name") == keywords(bw.Study.configure) == settings
    assert keywords(bw.load) == without(study, "storage")
    assert keywords(bw.minimize) == keywords(bw.maximize) == without(study, "direction") | keywords(bw.Study.optimize)


@pytest.mark.parametrize("search", [bw.minimize, bw.maximize])
def test_a_search_passes_every_keyword_on(search, monkeypatch):
    received = {}
    given = {name: object() for name in keywords(search)}
    monkeypatch.setattr(bw.Study, "__init__", lambda self, space, **settings: received.update(settings))
    monkeypatch.setattr(bw.Study, "optimize", lambda self, objective, **options: received.update(options))
    search(bowl, LINE, **given)
    assert received == given | {"direction": search.__name__}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bw.Study(LINE, budjet=3), r"Study\(\) has no keyword 'budjet'; did you mean 'budget'"),
        (lambda: bw.Study(LINE).configure(sed=3), "did you mean 'seed'"),
        (lambda: bw.Study(LINE).optimize(bowl, ntrials=3), "did you mean 'n_trials'"),
        (lambda: bw.load("missing.db", budjet=3), "did you mean 'budget'"),
        (lambda: bw.minimize(bowl, LINE, budjet=3), "did you mean 'budget'"),
        (lambda: bw.minimize(bowl, LINE, n_jobs=3), "use one of .*'workers'.*'summary'"),
        (lambda: bw.maximize(bowl, LINE, worker=3), "did you mean 'workers'"),
    ],
)
def test_a_misspelt_keyword_gets_a_suggestion(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_study_is_one_class():
    assert bw.Study.__bases__ == (object,)
