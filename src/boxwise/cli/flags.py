"""How every subcommand treats its flags."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from boxwise.errors import InputError
from boxwise.sheets.option_names import options_as_flags

_GOALS = ("--minimize", "--maximize")


class Command(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        with options_as_flags():
            return super().invoke(ctx)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a second value for a flag that takes one. The parser would silently keep only the last."""
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option, count in Counter(given).items():
            if count > 1 and isinstance(option, TyperOption) and not option.multiple:
                if option.is_flag and not option.secondary_opts:
                    continue  # repeating a switch is harmless
                flag = option.opts[0]
                remedy = (
                    "a study has one metric, so keep one, and put a limit on the other"
                    if flag in _GOALS
                    else "keep one"
                )
                raise InputError(f"{flag} is given {count} times; {remedy}")
        return super().parse_args(ctx, args)
