import itertools

import dagster as dg
import pytest
from pydantic import TypeAdapter, ValidationError

from featureproof.config.schedule import Schedule

validate_schedule = TypeAdapter(Schedule).validate_python


@pytest.mark.parametrize(
    ("cron", "message"),
    [
        ("0 2 mon * *", 'not a day of the month.*as in "0 2 \\* jan mon"'),
        ("0 2 * fri *", "not a month.*jan to dec"),
        ("0 2 * * mar", "not a day of the week.*sun to sat"),
        ("0 2 * * */mon", "not a day of the week"),
        ("0 2 * jan1 *", "not a month"),
        ("0 2 30 feb *", "Write a day from 1 to 29"),
        ("0 2 31 4,6 *", "Write a day from 1 to 30"),
    ],
)
def test_invalid_cron_field_is_named_with_a_fix(cron, message):
    with pytest.raises(ValidationError, match=message):
        validate_schedule(cron)


def test_dagster_accepts_every_valid_schedule():
    days = ["*", "0", "01", "29", "30", "30/5", "31-31", "28-3", "*/10", "1,15", "sun", "32"]
    months = ["*", "0", "2", "FEB", "2/12", "nov-feb", "*/3", "13", "sat"]
    weekdays = ["*", "0", "7", "mon-fri", "sat-sun", "5-7", "7/2", "1,wed", "8", "may"]
    valid_count = 0
    for fields in itertools.product(days, months, weekdays):
        try:
            cron = validate_schedule(" ".join(["0 2", *fields]))
        except ValidationError:
            continue
        assert dg.ScheduleDefinition(job_name="nightly", cron_schedule=cron).cron_schedule == cron
        valid_count += 1
    assert valid_count == (9 * 6 - 2 * 3) * 8
