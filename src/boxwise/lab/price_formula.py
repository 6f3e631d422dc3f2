"""A price given as a formula of the parameters."""

import math

from boxwise.errors import InputError
from boxwise.sheets.cells import match_names
from boxwise.spaces.expressions import UNDEFINED, Columns, Formula, number
from boxwise.values import Params, format_params

_MAX_LENGTH = 2000  # characters


class PriceFormula(Formula):
    """It may be written as in a spreadsheet: with a leading =, and with names in any letter case."""

    label = "the price"
    hint = (
        "write arithmetic such as 2 + 0.1 * time + if(ligand = 'XPhos', 5, 1), "
        "with any name that has spaces in {braces}"
    )
    inactive = 0  # an inactive parameter costs nothing

    def __init__(self, text: str, columns: Columns) -> None:
        if len(text) > _MAX_LENGTH:
            raise InputError(
                f"the price has over {_MAX_LENGTH:,} characters; put the prices in a column of --candidates"
            )
        super().__init__(text.strip().removeprefix("="), columns, match_names)

    def __call__(self, params: Params) -> float:
        try:
            price = number(self.term(params))
        except UNDEFINED as error:
            problem = f"cannot be computed ({error})"
        else:
            if 0 <= price < math.inf:
                return price
            problem = f"is {price}, and must be 0 or more"
        raise self.error(f"at ({format_params(params)}) {problem}; correct --price")
