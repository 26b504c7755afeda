from tests.shop import HABIT


def test_values_served_under_an_earlier_declaration_of_a_table_are_not_skew(shop):
    shop.config |= {"features": {"habit": HABIT}, "candidates": {}}
    shop.run_night(30)
    shop.run_night(31)
    shop.config["tables"]["orders"]["where"] = "amount > 30"
    shop.run_night(32, override="small orders are tests")
    shop.run_night(33)

    assert shop.run_night(34).skew["habit"]["share"] == 0
