"""The published answers of the corpus's models, from each language that a model comes in."""

import csv
import os
from pathlib import Path

import pytest
from warpla import markov

FOLDER = Path(os.environ.get("WARPLA_CORPUS", ""), "models")
#: The benchmark `models` checks the larger ones.
MOST_STATES = 20_000


def cases():
    if "WARPLA_CORPUS" not in os.environ:
        yield pytest.param(None, None, marks=pytest.mark.skip("WARPLA_CORPUS is not set"))
        return
    for row in csv.DictReader((FOLDER / "reference.tsv").read_text().splitlines(), delimiter="\t"):
        for files in [row["jani"]], row["original"].split():
            if files[0].endswith((".jani", ".prism", ".pm")) and int(row["states"]) <= MOST_STATES:
                yield pytest.param(
                    files, row, id=f"{files[0]}-{row['constants']}-{row['property']}"
                )


@pytest.mark.filterwarnings("ignore:.*(no move|equally likely)")
@pytest.mark.parametrize(("files", "row"), list(cases()))
def test_the_published_answer(files, row):
    model, properties, *_ = *(FOLDER / row["type"] / row["model"] / name for name in files), None
    pairs = (pair.split("=") for pair in row["constants"].split(",") if pair)
    constants = {name: float(value) for name, value in pairs}
    chain = markov.read(model, constants=constants, properties=properties, device="cpu")
    answer = chain.check(row["property"])
    assert chain.n_states >= int(row["states"])
    assert answer.error_is_bound
    assert answer.value == pytest.approx(float(row["value"]), rel=1e-6, abs=0)
    assert abs(answer.value - float(row["value"])) <= answer.error + 1e-11 * answer.value
