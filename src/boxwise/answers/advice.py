"""Whether to go on, in a sentence or two."""

from boxwise.answers.forecast import forecasts
from boxwise.answers.price import break_even_price
from boxwise.answers.supposing import unlimited
from boxwise.inference.context import Context


def advice(context: Context) -> str:
    history = context.history
    price, rate = history.settings.min_gain_per_cost, break_even_price(context)
    found = forecasts(unlimited(context), [history.spent])
    if rate is None or not found:
        return "It is too early to tell what more trials would bring."
    outlook = f"Another {history.format_cost(history.spent)} should gain about {found[0].gain:.2g}."
    if not price:
        return f"Go on if one unit of cost is worth less than a gain of {rate:.2g}. {outlook}"
    return f"{'Go on' if rate > price else 'Stop'}: the best trial offers {rate:.2g} for each unit of cost. {outlook}"
