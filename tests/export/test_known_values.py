"""A value that a script writes out must be the one that the adapter had."""

import ast

import pytest

from difftest.export.scripts.known_values import written


@pytest.mark.parametrize("text", ["a", "a\n", "a\nb\n", "\na\n\nb", "a\r\nb\x0c\nc"])
def test_a_text_is_written_out_whole(text):
    assert eval(ast.unparse(written(text, repr))) == text
