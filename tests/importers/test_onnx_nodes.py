"""ONNX's own node tests. With -s, it prints their results by operator."""

import re
from collections import Counter

import pytest

from tests.importers import node_cases

BEYOND_SCOPE = {
    "3-D": "3-D windows",
    "masks and indices": "only its first result",
    "training mode": "training_mode",
    "empty tensor": "empty shape|leaves nothing|does not depend",
    "cubic or smoothed": "cubic|antialias",
    "outside the input": "region must lie",
    "a batch": "maps at once",
}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    return [(case, node_cases.verdict(case, folder)) for case in node_cases.collect()]


def test_no_case_is_wrong(verdicts):
    print("\nall cases:", Counter(found if found in ("passed", "WRONG") else "refused" for _, found in verdicts))
    assert [case.name for case, found in verdicts if found == "WRONG"] == []


@pytest.mark.parametrize("operator", sorted(node_cases.CORE))
def test_float32_cases_pass(operator, verdicts):
    counts = Counter()
    for case, found in verdicts:
        if node_cases.operator_of(case) == operator and node_cases.is_float32(case):
            causes = [cause for cause, pattern in BEYOND_SCOPE.items() if re.search(pattern, found)]
            assert found == "passed" or causes, f"{case.name}: {found}"
            counts[causes[0] if causes else found] += 1
    assert counts["passed"]
    passed = counts.pop("passed")
    print(f"\n| {operator} | {passed} | {', '.join(f'{count} {cause}' for cause, count in counts.items())} |")
