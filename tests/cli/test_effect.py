import json

import pandas as pd
import pytest
from fastsoftimpute.cli import main
from fastsoftimpute.panel.effect import panel_effect

from ..panel.panels import panel

FRAME = panel()
ROLES = ["--unit", "shop", "--time", "quarter", "--outcome", "sales", "--treatment", "taxed"]


@pytest.fixture
def path(tmp_path):
    """The panel as a German spreadsheet saves it, with ids that have leading zeros."""
    columns = {
        "shop": FRAME.unit.map("{:03}".format),
        "quarter": [f"Q{t % 4 + 1} {2020 + t // 4}" for t in FRAME.time],
        "sales": FRAME.with_price,
        "taxed": FRAME.treatment,
        "price": FRAME.price,
    }
    pd.DataFrame(columns).to_csv(tmp_path / "shops.csv", sep=";", decimal=",", index=False)
    return tmp_path / "shops.csv"


def test_the_summary_the_table_and_the_plot(path, capsys, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    table, plot = path.with_name("units.csv"), path.with_name("effect.svg")
    options = ["--covariates", "price", "-o", str(table), "--table", "by_unit", "--plot", str(plot)]
    assert main(["effect", str(path), *ROLES, *options]) == 0
    expected = panel_effect(FRAME, outcome="with_price", covariates=["price"])
    assert capsys.readouterr().out.startswith(
        f"Effect of taxed on sales: {expected.estimate:.4g} ("
    )
    written = pd.read_csv(table, dtype={"shop": str})
    assert written.shop.tolist() == ["000", "001"]
    assert written.low.tolist() == pytest.approx(expected.by_unit.low.tolist())
    assert "counterfactual" in plot.read_text()


def test_json_goes_to_standard_error_when_a_table_takes_standard_output(path, capfd):
    options = ["--method", "nuclear", "--lam", "2", "--level", "0.9", "--json", "-o", "-"]
    assert main(["effect", str(path), *ROLES, *options]) == 0
    out, err = capfd.readouterr()
    expected = panel_effect(FRAME, outcome="with_price", method="nuclear", lam=2, level=0.9)
    assert json.loads(err)["high"] == pytest.approx(expected.high)
    assert len(out.splitlines()) == 1 + 2 * 12


def test_a_wrong_column_is_one_line_of_error(path, capsys):
    assert main(["effect", str(path), *ROLES[:-1], "price"]) == 1
    assert "'price' must be 0 or 1" in capsys.readouterr().err
