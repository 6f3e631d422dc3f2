import boxwise as bw
from boxwise.integrations.sklearn.slow_run import slower_leader


def test_equal_scores_give_no_slower_run():
    study = bw.Study({"rate": bw.Float(0.01, 1, log=True)}, budget=100)
    for rate in (0.2, 0.4, 0.8):
        study.add({"rate": rate}, 1.0, cost=1)
    assert slower_leader(study, "rate") is None
    study.add({"rate": 0.6}, 0.5, cost=1)
    assert slower_leader(study, "rate") == {"rate": 0.15}
