"""`where` for an adapter, whose user sees another library's values and not the study's params."""

from collections.abc import Callable, Mapping

from boxwise.integrations.parameters import ParameterAdapter, QuantileAdapter
from boxwise.spaces.rules import WhereFormula
from boxwise.spaces.where import WhereLike, split_where
from boxwise.values import Params


def adapted_where(
    given: WhereLike | None, adapters: Mapping[str, ParameterAdapter], to_external: Callable[[Params], Params]
) -> WhereLike | None:
    """A function gets the library's values. A formula cannot use a parameter that is searched by its quantiles."""
    if given is None:
        return None
    texts, function = split_where(given)
    for formula in (WhereFormula(text, dict.fromkeys(adapters)) for text in texts):
        for name in sorted(formula.names_in(formula.tree)):
            if isinstance(adapters[name], QuantileAdapter):
                raise formula.error(f"uses {name}, which is not a uniform range; make it one, or give a function")
    return texts if function is None else [*texts, lambda params: function(to_external(params))]
