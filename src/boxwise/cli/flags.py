"""How every subcommand treats its flags."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from boxwise.errors import InputError
from boxwise.sheets.option_names import options_as_flags

_ORDER = "boxwise.flags"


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
                raise InputError(f"{option.opts[0]} is given {count} times; keep one")
        ctx.meta[_ORDER] = [option.opts[0] for option in given]
        return super().parse_args(ctx, args)


def flags_in_order(context: Any) -> list[str]:
    """The command's flags as they were typed, with repeats."""
    return list(context.meta[_ORDER])
