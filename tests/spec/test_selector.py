import promql_parser
import pytest

from triton_obs.spec.selector import counter_selector


@pytest.mark.parametrize(
    ("typed", "canonical"),
    [
        ("job:requests_total", "job:requests_total"),
        ("a{ }  # all of them", "a"),
        ('a {\n  z = "1", # why\n  b =~ "5..",\n}\n', 'a{b=~"5..", z="1"}'),
        ('a{path="/#top", q="}"}', 'a{path="/#top", q="}"}'),
        (r"""a{b!='it\'s "x"'}""", r"""a{b!="it's \"x\""}"""),
        ('a{b!~`\\d+\n"`}', r'a{b!~"\\d+\n\""}'),
    ],
)
def test_a_selector_is_rewritten_so_that_a_rule_can_embed_it(typed, canonical):
    assert counter_selector(typed) == canonical
    embedded = promql_parser.parse(f"rate({canonical}[5m])")
    assert embedded.func.name == "rate"


@pytest.mark.parametrize(
    "typed",
    [
        "sum(rate(a[5m]))",
        "a[5m]",
        "a offset 5m",
        "a @ 100",
        "a + b",
        "(a)",
        '{job="x"}',
        'a{b="1" or c="2"}',
        'a{b="1" c="2"}',
        'a{b=~"("}',
        "a{b=5}",
        "a) or vector(1",
        "nan",
        "# nothing",
        pytest.param("(" * 990 + "a" + ")" * 990, id="deep"),
    ],
)
def test_all_else_is_refused_with_the_remedy(typed):
    with pytest.raises(ValueError, match="Write one plain selector"):
        counter_selector(typed)
