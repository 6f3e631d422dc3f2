import boxwise as bw
from boxwise.spaces.conditions import infer_condition

PARENTS = {"model": bw.Choice(["net", "tree"]), "solver": bw.Choice(["sgd", "adam"]), "layers": bw.Int(1, 9)}


def test_a_condition_uses_no_more_parents_than_allowed():
    active = [{"model": "net", "solver": "sgd"}]
    inactive = [{"model": "net", "solver": "adam"}, {"model": "tree", "solver": "sgd"}]
    assert infer_condition(active, inactive, PARENTS) == {"model": ["net"], "solver": ["sgd"]}
    assert infer_condition(active, inactive, PARENTS, max_parents=1) is None
    assert infer_condition(active, inactive[:1], PARENTS, max_parents=1) == {"solver": ["sgd"]}


def test_an_integer_parent_gives_an_interval_that_ends_halfway_to_the_inactive_values():
    assert infer_condition([{"layers": 7}], [{"layers": 2}], PARENTS) == {"layers": [5, 6, 7, 8, 9]}


def test_there_is_no_condition_without_evidence_or_against_it():
    assert infer_condition([], [{"model": "net"}], PARENTS) is None
    assert infer_condition([{"model": "net"}], [{"model": "net"}], PARENTS) is None
