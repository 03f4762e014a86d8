"""The PromQL selectors of `custom` objectives, checked and rewritten so that rules can embed them."""

import re

_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`"""
_MATCHER = rf"([a-zA-Z_][a-zA-Z0-9_]*)\s*(=~|!~|!=|=)\s*({_STRING})"
_SELECTOR = re.compile(rf"([a-zA-Z_:][a-zA-Z0-9_:]*)\s*(?:\{{\s*(?:{_MATCHER}\s*(?:,\s*|(?=\}})))*\}})?")
_REMEDY = (
    'Write one plain selector of a counter, such as requests_total{code=~"5.."}: a metric name and '
    "matchers, with no function, operator, range, offset or @. The rules take its increase and sum it."
)


def counter_selector(typed: str) -> str:
    """The selector on one line, without comments, its matchers sorted and in double quotes."""
    import promql_parser

    query = re.sub(rf"({_STRING})|#.*", lambda token: token[1] or "", typed).strip()
    # Narrower than the parser, which also takes other engines' extensions and Prometheus 3's quoted names.
    plain = _SELECTOR.fullmatch(query)
    if plain:
        matchers = {label + op + _double_quoted(value) for label, op, value in re.findall(_MATCHER, query)}
        query = plain[1] + (f"{{{', '.join(sorted(matchers))}}}" if matchers else "")
    try:
        parsed = promql_parser.parse(query)
    except ValueError as error:
        raise ValueError(f"is not valid PromQL: {' '.join(str(error).split())}. {_REMEDY}") from None
    if not plain or not isinstance(parsed, promql_parser.VectorSelector):
        raise ValueError(f"is not a plain selector. {_REMEDY}")
    return query


def _double_quoted(literal: str) -> str:
    body = literal[1:-1]
    if literal[0] == "`":
        body = body.replace("\\", "\\\\").replace("\n", "\\n")
    requoted = {'"': '\\"', "\\'": "'"}
    return '"' + re.sub(r'\\.|"', lambda token: requoted.get(token[0], token[0]), body) + '"'
