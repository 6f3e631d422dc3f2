"""A command that refuses a second value for a flag that takes one, where the parser would keep only the last."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from boxwise.errors import InputError

_GOALS = ("--minimize", "--maximize")


class OneValueEach(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option, count in Counter(given).items():
            if count > 1 and isinstance(option, TyperOption) and not option.multiple:
                if option.is_flag and not option.secondary_opts:
                    continue  # it can only say the same again
                flag = option.opts[0]
                remedy = (
                    "a study has one metric, so keep one, and put a limit on the other"
                    if flag in _GOALS
                    else "keep one"
                )
                raise InputError(f"{flag} is given {count} times; {remedy}")
        return super().parse_args(ctx, args)
