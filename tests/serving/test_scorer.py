import pandas as pd

from tests.shop import get_date


def test_candidate_join_column_has_the_same_type_in_scoring_and_pipeline_runs(shop, caplog):
    """In a CSV file 1.10 is a number, unless it is a key."""
    plans = shop.customers.region.map({"north": "1.1", "south": "1.10", "west": "1.2"})
    shop.customers.assign(plan=plans).to_csv(shop.directory / "plans.csv", index=False)
    shop.config["tables"]["plans"] = {"path": "plans.csv", "key": "customer_id", "static": True}
    shop.config["features"] = {"plan": {"kind": "lookup", "of": "plans.plan"}}
    peer = {
        "kind": "lookup",
        "of": "plans.lucky_number",
        "by": {"customer_id": "customer_id", "plan": "plans.plan"},
    }
    shop.config["candidates"] = {"peer": peer}
    shop.config["model"]["refit_every"] = "28d"
    shop.run_night(30)
    nightly = shop.run_night(31).scores

    scored = shop.load_project(31).score(
        pd.DataFrame({"customer_id": nightly.customer_id, "as_of": str(get_date(31))})
    )

    assert scored.score.tolist() == nightly.score.tolist() and not caplog.text
