"""What a column's name says about its role. Nothing here looks at a cell."""

import re
from functools import lru_cache

from boxwise.sheets.cells import column_key, normalize_text, without_unit


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


COST_NAMES = ("actual cost", "cost", "price")
TIME_COST_NAMES = ("runtime", "elapsed", "elapsed time", "wall time", "train time", "training time", "fit time")

_BOOKKEEPING = _words(
    "# id index idx no nr number entry row run trial experiment exp note remark operator unnamed:0 chemist author user "
    "notebook eln trialnumber starttime endtime "
    "started finished created updated createdat startedat finishedat host hostname pid commit tags description"
)
_RUN_LABELS = {run + label for run in ("run", "trial", "experiment", "exp", "job") for label in ("id", "name")}
_BOOKKEEPING_ENDINGS = _words("date datetime timestamp notes comment comments remarks path dir logdir url uri uuid")
_LABEL_ENDINGS = _words("id index no nr entry # sample vial well")
_IDENTIFIERS = _words("smiles inchi inchikey cas formula id code")

# A numeric column is a measurement, and would leak the result to the model, if its name has one of these words,
_OUTCOME_WORDS = _words("yield conversion purity selectivity ee tof accuracy auc rmse predicted hplc lcms nmr")
# or ends in one of these. They can also start a parameter's name, as in loss_weight.
_OUTCOME_ENDINGS = _words(
    "result outcome performance acc error f1 loss score ton latency recall mae mse mape r2 perplexity ppl bleu reward "
    "sensitivity specificity logloss throughput stderr"
)
_QUALIFIER = re.compile(r"train|val|valid|validation|test|mean|avg|std|sd|best|final|(top|rep)?\d+")
_LOGGED = re.compile(r"(train|val|valid|validation|eval|test|system|metrics?)/|(val|eval|test|best|final)[_ ]", re.I)
_PROGRESS = _words("epoch step globalstep")

# A numeric column is a parameter if its name has one of these words,
_PARAMETER_WORDS = _words(
    "lr dropout momentum decay wd alpha beta gamma lambda eps epsilon eta sigma tau subsample colsample warmup reg "
    "regularization penalty smoothing threshold layer layers units neurons filters heads hidden epochs estimators "
    "trees neighbors neighbours leaves depth kernel batch seed temperature temp pressure concentration conc "
    "equivalents equiv eq loading ph dose features degree patience dim bin bins leaf child clip"
)
# or is spelled like one, as are n_trees, x1 and C.
_PARAMETER_NAME = re.compile(r"(n|num|param|hp) .+|.*\b(learning|flow) rate\b.*|learningrate|[a-z] ?\d*")
_SUMMARY_WORDS = _words("total totals sum average avg mean median")


@lru_cache(maxsize=16_384)
def words_of(name: str) -> tuple[str, ...]:
    """The lower-case words of a column name, without its unit. An empty name gives one empty word."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", without_unit(name))
    return tuple(re.findall(r"[^\W_]+|#", normalize_text(spaced))) or ("",)


def names_bookkeeping(name: str) -> bool:
    key, words = column_key(name), words_of(name)
    return not key or key in _BOOKKEEPING or words[-1] in _BOOKKEEPING_ENDINGS or "".join(words[-2:]) in _RUN_LABELS


def names_a_seed(name: str) -> bool:
    return words_of(name)[-1] == "seed" or words_of(name)[-2:] == ("random", "state")


def names_a_label(name: str) -> bool:
    return words_of(name)[-1] in _LABEL_ENDINGS


def names_an_identifier(name: str) -> bool:
    """Whether it spells out something that people know by a name, as a SMILES string does."""
    return not _IDENTIFIERS.isdisjoint(words_of(name))


def names_a_cost(name: str) -> bool:
    is_time = column_key(without_unit(name)) in map(column_key, TIME_COST_NAMES)
    return is_time or not {"cost", "price"}.isdisjoint(words_of(name))


@lru_cache(maxsize=16_384)
def names_an_outcome(name: str) -> bool:
    words = [word for word in words_of(name) if not _QUALIFIER.fullmatch(word)]
    return not (_OUTCOME_WORDS.isdisjoint(words) and _OUTCOME_ENDINGS.isdisjoint(words[-1:]))


def names_a_logged_value(name: str) -> bool:
    """Whether it is named as training code names what it logs, such as `train/grad_norm` or `best_epoch`."""
    found = _LOGGED.match(name)
    is_option = words_of(name)[-1] in ("size", "split", "fraction", "ratio", "interval", "every", "steps")
    return column_key(name) in _PROGRESS or bool(found and (found[1] or not is_option))


def names_a_parameter(name: str) -> bool:
    words = words_of(name)
    stems = (word.rstrip("0123456789") for word in words)
    return not _PARAMETER_WORDS.isdisjoint(stems) or bool(_PARAMETER_NAME.fullmatch(" ".join(words)))


def names_a_summary(text: str) -> bool:
    return len(text) < 20 and normalize_text(text).removeprefix("grand ").rstrip(":") in _SUMMARY_WORDS


def stderr_names(metric: str) -> list[str]:
    """SE and SEM alone may mean selenium or a microscope."""
    endings = ("stderr", "std err", "standard error")
    return [*(f"{without_unit(metric)} {ending}" for ending in (*endings, "se", "sem")), *endings]
