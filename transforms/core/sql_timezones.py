"""Rewrites that make SQL follow `zoneinfo` where DuckDB's built-in time zone database differs from it.

There, each operation that depends on the zone is rewritten to work on naive local timestamps, between calls
to the functions that `sql_database` registers. As in DuckDB, an ambiguous local time is its second
occurrence, and a nonexistent one is read with the offset before the transition.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa

from featureproof.transforms.core.sql_database import get_connection, get_timezone_names
from featureproof.transforms.core.sql_tree import (
    Node,
    fill_template,
    get_children,
    get_function_name,
    get_literal,
    replace_children,
)
from featureproof.transforms.core.timezones import get_transitions

TIMESTAMPTZ = "TIMESTAMP WITH TIME ZONE"
NAIVE_TYPES = ("DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS")

LOCAL_FIELD_FUNCTIONS = {
    *("century", "day", "dayname", "dayofmonth", "dayofweek", "dayofyear", "decade", "era", "hour", "isodow"),
    *("isoyear", "julian", "last_day", "millennium", "minute", "month", "monthname", "quarter", "second"),
    *("week", "weekday", "weekofyear", "year", "yearweek", "date_part", "datepart"),
}
DIFFERENCE_FUNCTIONS = {"age", "date_diff", "datediff", "date_sub", "datesub"}
CONCATENATING_FUNCTIONS = {"||", "concat", "concat_ws"}
SUBDAY_PARTS = ("h", "hr", "hour", "m", "min", "minute", "", "sec", "second", "epoch")
"""Without the plural `s`. Parts below one second do not depend on the zone."""

OFFSET = "(epoch_us(utc_to_local(zone, x)) - epoch_us(x)) // 1000000"
OFFSET_FIELDS = {
    "timezone": OFFSET,
    "timezone_hour": f"{OFFSET} // 3600",
    "timezone_minute": f"{OFFSET} // 60 % 60",
}
OFFSET_TEXT = f"""
    CASE WHEN isinf(x) THEN '' ELSE regexp_replace(
        printf('%s%02d:%02d', if({OFFSET} < 0, '-', '+'), abs({OFFSET}) // 3600, abs({OFFSET}) // 60 % 60),
        ':00$', ''
    ) END
"""
CALENDAR_PART = "to_months((12 * year(i) + month(i))::INTEGER) + to_days(day(i)::INTEGER)"
ADD_INTERVAL = f"""
    CASE WHEN {CALENDAR_PART} = INTERVAL 0 DAY THEN x
    ELSE local_to_utc(zone, utc_to_local(zone, x) + ({CALENDAR_PART})) END + (i - ({CALENDAR_PART}))
"""
WHOLE_DAYS = "to_days(date_sub('day', utc_to_local(zone, y), utc_to_local(zone, x))::INTEGER)"
PARSE_TEXT = r"""
    CASE WHEN regexp_matches(x, ':[0-9]{2}(\.[0-9]*)?\s*[-+A-Za-z]') THEN CAST(x AS TIMESTAMPTZ)
    ELSE local_to_utc(zone, CAST(x AS TIMESTAMP)) END
"""


@cache
def has_different_rules(timezone: str) -> bool:
    """Return whether DuckDB lacks `timezone`, or its offsets differ from `zoneinfo`'s in 1900 to 2100."""
    import duckdb

    if timezone == "UTC" or timezone not in get_timezone_names():
        return False
    samples = np.arange("1900", "2100", dtype="M8[W]").astype("M8[us]").astype(np.int64)
    transitions = get_transitions(timezone, samples)
    samples = np.concatenate([samples, transitions.starts[1:] - 1, transitions.starts[1:]])
    table = pa.table({"x": pa.array(samples, pa.timestamp("us", "UTC"))})
    try:
        local_times = get_connection().from_arrow(table).project(f"epoch_us(timezone('{timezone}', x))")
        offsets = local_times.to_arrow_table().column(0).to_numpy() - samples
    except duckdb.Error:
        return True
    return not np.array_equal(offsets, transitions.get_offsets(samples))


class TimezoneRewriter:
    """Rewrites single nodes for the session's `timezone`. `infer_type` returns a node's DuckDB type."""

    def __init__(self, timezone: str, infer_type: Callable[[Node], str]) -> None:
        self._timezone, self._infer_type = timezone, infer_type

    def rewrite(self, node: Node) -> Node:
        """Rewrite `node`, whose children are already rewritten, to avoid DuckDB's rules where they differ."""
        name, arguments = get_function_name(node), get_children(node)
        if (name, len(arguments)) == ("strftime", 2) and self._is_aware(arguments[1]):
            arguments = arguments[::-1]  # with the pattern first, DuckDB formats in UTC
            node = replace_children(node, arguments)
        if (name, len(arguments)) == ("timezone", 2):
            return self._rewrite_conversion(node, *arguments)
        if name == "time_bucket" and len(arguments) == 3 and self._infer_type(arguments[2]) == "VARCHAR":
            bucket = "local_to_utc(zone, time_bucket(width, utc_to_local(zone, x)))"
            return _override_conversion(
                node, bucket, arguments[2], width=arguments[0], x=self.localize(arguments[1])
            )
        if name == "make_timestamptz" and len(arguments) >= 6:
            fields = dict(zip("abcdef", arguments, strict=False))
            timezone = arguments[6] if len(arguments) > 6 else self._fill_template("zone")
            return _override_conversion(
                node, "local_to_utc(zone, make_timestamp(a, b, c, d, e, f))", timezone, **fields
            )
        if node["class"] == "CAST":
            return self._rewrite_cast(node)
        if (
            self._timezone != "UTC"
            and name
            and any(map(self._is_aware, arguments))
            and has_different_rules(self._timezone)
        ):
            return self._rewrite_function(node, name, arguments)
        return node

    def localize(self, node: Node, *, try_cast: bool = False) -> Node:
        """Convert a date, naive timestamp or string node to TIMESTAMPTZ. Other nodes are unchanged."""
        type_name = self._infer_type(node)
        if type_name not in (*NAIVE_TYPES, "VARCHAR") or not has_different_rules(self._timezone):
            return node
        template = PARSE_TEXT if type_name == "VARCHAR" else "local_to_utc(zone, CAST(x AS TIMESTAMP))"
        return self._fill_template(template.replace("CAST", "TRY_CAST") if try_cast else template, x=node)

    def _is_aware(self, node: Node) -> bool:
        return self._infer_type(node) == TIMESTAMPTZ

    def _fill_template(self, template: str, **arguments: Node | str) -> Node:
        return fill_template(template, zone=self._timezone, **arguments)

    def _convert_to_local(self, node: Node) -> Node:
        return self._fill_template("utc_to_local(zone, x)", x=node) if self._is_aware(node) else node

    def _convert_to_text(self, node: Node) -> Node:
        template = f"utc_to_local(zone, x)::VARCHAR || {OFFSET_TEXT}"
        return self._fill_template(template, x=node) if self._is_aware(node) else node

    def _rewrite_conversion(self, node: Node, timezone: Node, time: Node) -> Node:
        """Rewrite `time AT TIME ZONE timezone`."""
        if self._is_aware(time):
            return _override_conversion(node, "utc_to_local(zone, x)", timezone, x=time)
        if self._infer_type(time) in NAIVE_TYPES:
            return _override_conversion(node, "local_to_utc(zone, x::TIMESTAMP)", timezone, x=time)
        return node

    def _rewrite_cast(self, node: Node) -> Node:
        child, target = node["child"], self._infer_type(node)
        if target == TIMESTAMPTZ:
            return {**node, "child": self.localize(child, try_cast=node["try_cast"])}
        if not (self._is_aware(child) and has_different_rules(self._timezone)):
            return node
        return {
            **node,
            "child": (self._convert_to_text if target == "VARCHAR" else self._convert_to_local)(child),
        }

    def _rewrite_function(self, node: Node, name: str, arguments: list[Node]) -> Node:
        """Rewrite a function or operator that has at least one TIMESTAMPTZ argument."""
        part = get_literal(arguments[0], "STRING")
        part = part and part.lower()
        is_subday = part is not None and part.removesuffix("s") in SUBDAY_PARTS
        field = part if name in ("date_part", "datepart") else name
        if field in OFFSET_FIELDS:
            return self._fill_template(OFFSET_FIELDS[field], x=arguments[-1])
        if name in LOCAL_FIELD_FUNCTIONS and field != "epoch":
            return replace_children(node, [self._convert_to_local(argument) for argument in arguments])
        if name in DIFFERENCE_FUNCTIONS:
            times = [self.localize(argument) for argument in arguments[-2:]]
            times = times if is_subday else [self._convert_to_local(time) for time in times]
            return replace_children(node, [*arguments[:-2], *times])
        if name in CONCATENATING_FUNCTIONS:
            return replace_children(node, [self._convert_to_text(argument) for argument in arguments])
        if len(arguments) != 2:
            return node
        if name in ("date_trunc", "datetrunc"):
            template = "local_to_utc(zone, date_trunc(part, utc_to_local(zone, x)))"
            if is_subday:  # keeps the offset, which tells the two occurrences of an ambiguous hour apart
                remainder = (
                    "epoch_us(utc_to_local(zone, x)) - epoch_us(date_trunc(part, utc_to_local(zone, x)))"
                )
                template = f"x - to_microseconds(coalesce({remainder}, 0))"
            return self._fill_template(template, part=arguments[0], x=arguments[1])
        if name not in ("strftime", "+", "-"):
            return node
        if name == "+" and not self._is_aware(arguments[0]):
            arguments = arguments[::-1]
        if name == "strftime":
            return self._format_time(*arguments)
        return self._add_interval(*arguments) if name == "+" else self._subtract_times(*arguments)

    def _format_time(self, time: Node, pattern: Node) -> Node:
        # A naive timestamp has no offset to format, so a control character holds its position.
        template = f"""replace(
            strftime(utc_to_local(zone, x), replace(replace(pattern, '%Z', zone), '%z', chr(1))),
            chr(1), {OFFSET_TEXT if "%z" in (get_literal(pattern, "STRING") or "%z") else "''"}
        )"""
        return self._fill_template(template, x=time, pattern=pattern)

    def _add_interval(self, time: Node, interval: Node) -> Node:
        """Months and days follow the local calendar; smaller units are exact."""
        return self._fill_template(ADD_INTERVAL, x=time, i=fill_template("i::INTERVAL", i=interval))

    def _subtract_times(self, left: Node, right: Node) -> Node:
        """Subtract an interval or a timestamp. A difference is calendar days plus an exact remainder."""
        if self._infer_type(right) == "INTERVAL":
            return self._add_interval(left, fill_template("-i", i=right))
        left, right = self.localize(left), self.localize(right)
        days = self._fill_template(WHOLE_DAYS, x=left, y=right)
        template = "days + to_microseconds(epoch_us(x) - epoch_us(y))"
        return fill_template(template, days=days, x=left, y=self._add_interval(right, days))


def _override_conversion(node: Node, template: str, timezone: Node, **arguments: Node) -> Node:
    """Replace `node`, which has an explicit `timezone`, by `template`. Unknown names fall back to DuckDB."""
    name = get_literal(timezone, "STRING")
    if name is not None and not has_different_rules(name):
        return node
    return fill_template(f"coalesce({template}, original)", zone=timezone, original=node, **arguments)
