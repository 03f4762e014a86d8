"""Patterns and selectors mean to a real Prometheus what they mean to us."""

import json
import string
import subprocess

import pytest
import yaml

from triton_obs.spec import Entry
from triton_obs.spec.selector import counter_selector

pytestmark = pytest.mark.slow

VALUES = [*(f"a{mark}b" for mark in f"{string.punctuation} é模x"), "ab", "axxb", "A.b"]


def quoted(text):
    return json.dumps(text, ensure_ascii=False)


def series(value):
    return f"up{{v={quoted(value)}}}"


def assert_selects(promtool, folder, expected):
    checks = [
        {"expr": query, "eval_time": "0m", "exp_samples": [{"labels": series(v), "value": 1} for v in values]}
        for query, values in expected.items()
    ]
    inputs = [{"series": series(value), "values": "1"} for value in VALUES]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
    (folder / "test.yaml").write_text(yaml.safe_dump({"tests": [test]}))
    result = subprocess.run([promtool, "test", "rules", folder / "test.yaml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_pattern_selects_the_models_that_its_entry_matches(promtool, tmp_path):
    entries = [Entry(name, ()) for name in VALUES]
    expected = {
        f"up{{v=~{quoted(entry.pattern)}}}": [value for value in VALUES if entry.matches(None, value)]
        for entry in entries
    }
    assert sorted(map(len, expected.values()))[-3:] == [1, len(VALUES) - 3, len(VALUES) - 1]
    assert_selects(promtool, tmp_path, expected)


def test_a_rewritten_selector_selects_what_the_typed_one_does(promtool, tmp_path):
    typed = {
        "up{v='a\"b'} # a quote": ['a"b'],
        r"up{v='a\'b'}": ["a'b"],
        r"up{v=`a\b`}": ["a\\b"],
        'up {\n  v =~ `a\\.b|a#b`, # either\n  w = "",\n}': ["a.b", "a#b"],
    }
    assert_selects(promtool, tmp_path, typed | {counter_selector(text): typed[text] for text in typed})
