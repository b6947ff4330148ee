"""Formatting a workbook cell's value as text, by its ECMA-376 number format."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import pairwise

_LITERAL = r'"[^"]*"|\\.|[_*].|\[[^\]]*\]'
_SECTION_PATTERN = re.compile(rf"(?:{_LITERAL}|[^;])+")
_NUMBER_TOKEN = re.compile(rf"{_LITERAL}|[#0,]*[#0](?:\.[#0]+)?(?:E\+0+)?|.")
_DATE_TOKEN = re.compile(rf"{_LITERAL}|AM/PM|y+|m+|d+|h+|s+|\.0+|.", re.IGNORECASE)
_ELAPSED_TOKEN = re.compile(r"\[?(h+|m+|s+)\]?")
_STRFTIME_CODES = {
    "yy": "%y",
    "yyyy": "%Y",
    "mmm": "%b",
    "mmmm": "%B",
    "ddd": "%a",
    "dddd": "%A",
    "am/pm": "%p",
}
# Built-in formats 14 and 22 follow the reader's locale, so they are written in ISO order.
_LOCALE_FORMATS = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd h:mm"}
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)

Temporal = date | time | timedelta


def format_exact(value: object, number_format: str) -> str:
    """Format without rounding: ISO dates, h:mm:ss times, and numbers with only zero padding."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        width = len(number_format) if not number_format.strip("0") else 0
        return str(value if isinstance(value, int) else f"{value:.15g}").zfill(width)
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, time | timedelta):
        return _format_temporal(value, "[h]:mm:ss.000").rstrip("0").rstrip(".")
    return str(value)


def format_displayed(value: object, number_format: str) -> str:
    """Format as a spreadsheet displays it. An unsupported format gives the exact value."""
    sections = _SECTION_PATTERN.findall(_LOCALE_FORMATS.get(number_format, number_format))
    text = None
    if sections and isinstance(value, Temporal):
        text = _format_temporal(value, sections[0])
    elif sections and isinstance(value, int | float) and not isinstance(value, bool):
        text = _format_number(value, sections[0])
    return text or format_exact(value, number_format)


def _unquote_literal(token: str) -> str:
    if token.startswith("[$"):  # a currency symbol, then a locale id
        return token[2:-1].partition("-")[0]
    return "" if token[0] in "[_*" else token.strip('"').removeprefix("\\")


def _format_number(value: float, section: str) -> str | None:
    tokens = _NUMBER_TOKEN.findall(section)
    patterns = [token for token in tokens if token[0] in "#0"]
    if len(patterns) != 1 or {"?", "/", ",", "@"} & set(tokens):
        return None
    mantissa, _, exponent = patterns[0].partition("E")
    integer_pattern, _, decimal_pattern = mantissa.partition(".")
    number = abs(Decimal(f"{value:.15g}")) * 100 ** tokens.count("%")
    if exponent:
        digits = f"{float(number):.{len(decimal_pattern)}E}"
    else:
        number = number.quantize(Decimal(10) ** -len(decimal_pattern), context=_ROUNDING)
        integer, _, decimals = format(number, ",f" if "," in mantissa else "f").partition(".")
        decimals = decimals.rstrip("0").ljust(decimal_pattern.count("0"), "0")
        digits = f"{integer.zfill(integer_pattern.count('0'))}.{decimals}".rstrip(".")
    text = "".join(digits if token in patterns else _unquote_literal(token) for token in tokens)
    return ("-" if value < 0 else "") + text.strip()


def _format_temporal(value: Temporal, section: str) -> str:
    if isinstance(value, timedelta):
        moment, elapsed = datetime(1900, 1, 1) + abs(value), abs(value)
    else:
        moment = datetime.fromisoformat(
            f"1900-01-01 {value}" if isinstance(value, time) else str(value)
        )
        elapsed = moment - datetime.combine(moment, time())
    tokens = _DATE_TOKEN.findall(section)
    codes = [token.lower() for token in tokens]
    units = [
        (i, match[1][0])
        for i, code in enumerate(codes)
        if (match := _ELAPSED_TOKEN.fullmatch(code))
    ]
    # "m" is the minute after an hour or before a second, and otherwise the month.
    minute_indices = {i for (_, unit), (i, _) in pairwise(units) if unit == "h"}
    minute_indices |= {i for (i, _), (_, unit) in pairwise(units) if unit == "s"}
    seconds = int(elapsed.total_seconds())
    hour = (moment.hour % 12 or 12) if "am/pm" in codes else moment.hour
    clock = {"d": moment.day, "h": hour, "m": moment.month, "s": moment.second}
    totals = {"h": seconds // 3600, "m": seconds // 60, "s": seconds}

    text = "-" if isinstance(value, timedelta) and value.days < 0 else ""
    for index, (token, code) in enumerate(zip(tokens, codes, strict=True)):
        if code in _STRFTIME_CODES:
            text += moment.strftime(_STRFTIME_CODES[code])
        elif code[0] == "m" and index in minute_indices:
            text += str(moment.minute).zfill(len(code))
        elif code[0] in clock:
            text += str(clock[code[0]]).zfill(len(code))
        elif _ELAPSED_TOKEN.fullmatch(code):
            text += str(totals[code[1]]).zfill(len(code) - 2)
        elif code.startswith(".0"):
            text += f".{moment.microsecond:06}"[: len(code)]
        else:
            text += _unquote_literal(token)
    return text
