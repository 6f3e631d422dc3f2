import json

import boxwise as bw
from tests.analysis.studies import mixed_study, priced_pool
from tests.problems import LINE


def test_the_summary_says_when_nothing_is_feasible():
    study = bw.Study(LINE)
    for x, size in ((0.1, 5.0), (0.2, 0.25), (0.3, None)):
        study.add({"x": x}, x, 1, constraints={"size": size, "heat": -1})
    assert "none is feasible: 3 results broke a constraint" in study.summary()
    assert "0.2 in trial 1, where size is over by 0.25\n" in study.summary()
    assert (study.status()["best"], study.status()["infeasible"]) == (None, 3)


def test_the_summary_names_the_leading_run_as_partial_until_one_finishes():
    study = bw.Study(LINE, steps=50, seed=0)
    for trial, value in zip(study.ask_batch(2), (0.7, 0.4), strict=True):
        study.tell(trial, value, cost=1, reached=trial.number + 2)
    assert "Partial result   0.4 in trial 1 after step 3 of 50" in study.summary()
    assert "Paused           trial 1 at step 3 of 50, trial 0 at step 2 of 50" in study.summary()
    assert (study.status()["partial"]["number"], len(study.status()["paused"])) == (1, 2)
    study.add({"x": 0.5}, 0.9, 50)
    assert "Partial" not in study.summary()


def test_status_gives_the_forecast_as_text_and_as_json(boxwise, db):
    study = mixed_study(99, storage=db, budget="2m")
    code, text, _ = boxwise("status", db, "--extra", "10m", "--trials", "8", "--workers", "4")
    assert (code, text.startswith(study.summary())) == (0, True)
    for wanted in (
        "Forecast         Spending 10m more should improve",
        "8 would cost about",
        "on 4 workers",
        " per second (min_gain_per_cost)",
    ):
        assert wanted in text
    status = json.loads(boxwise("status", db, "--json")[1])
    assert status["forecast"] == vars(study.forecast(study.spent))
    assert status["estimate"] == vars(study.estimate(10))
    assert (status["break_even_price"], status["advice"]) == (study.break_even_price, study.advice())
    code, _, error = boxwise("status", db, "--extra", "lots")
    assert (code, "the extra budget is 'lots'" in error) == (2, True)


def test_status_prices_a_study_that_has_not_begun(boxwise, db):
    priced_pool(storage=db).close()
    text = boxwise("status", db, "--trials", "12")[1]
    assert text.startswith("Advice           Too early to say.")
    assert "12 would cost about 78\n" in text
