import json

import pytest

from toolstitch.base.jsonio import loads

BEYOND_64_BITS = [2**64, -(2**63) - 1, 10**40 + 1]


@pytest.mark.parametrize("number", BEYOND_64_BITS)
@pytest.mark.parametrize("filler", ["words ", "id_1234567890123456789012 ", "7"])
def test_a_long_number_stays_exact_wherever_it_stands_in_a_large_body(number, filler):
    for shift in range(12):
        value = {"before": "x" * shift + filler * 3000, "n": number, "after": "words " * 50_000}
        assert loads(json.dumps(value).encode())["n"] == number
        assert type(loads(json.dumps([value["before"], number]).encode())[1]) is int


@pytest.mark.parametrize("value", [*BEYOND_64_BITS, "\ud800", 0.1 + 0.2, json.loads("[" * 300 + "]" * 300)])
def test_a_huge_body_is_read_as_exactly_as_a_short_one(value):
    assert loads(json.dumps(["x" * (2 << 20), value]).encode())[1] == value


@pytest.mark.parametrize("ending", [b"NaN]", b"1,]", b'"\xff"]', b"1] 2", b'"a\nb"]'])
def test_a_huge_body_must_be_json_too(ending):
    with pytest.raises(ValueError):
        loads(b'["%b",%b' % (b"x" * (2 << 20), ending))
