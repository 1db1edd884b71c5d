from datetime import date, datetime, timedelta, timezone

import pytest
from fastsoftimpute.panel.periods import calendar

SUMMER, WINTER = timezone(timedelta(hours=2)), timezone(timedelta(hours=1))


@pytest.mark.parametrize(
    "labels",
    [
        [1998, 2000, 2004],
        [-1, 0, 2],
        [2019.75, 2020.0, 2020.5],
        [2019.917, 2020.0, 2020.167],
        [201912, 202001, 202003],
        [20194, 20201, 20203],
        [20191231, 20200101, 20200103],
        [date(2019, 12, 31), date(2020, 1, 31), date(2020, 3, 31)],
        [date(2019, 12, 23), date(2019, 12, 30), date(2020, 1, 13)],
        [date(2008, 11, 4), date(2012, 11, 6), date(2020, 11, 3)],
        [datetime(2020, 1, 1, 23), datetime(2020, 1, 2, 0), datetime(2020, 1, 2, 2)],
        [datetime(2020, 10, d, tzinfo=z) for d, z in [(24, SUMMER), (25, SUMMER), (27, WINTER)]],
        [timedelta(7), timedelta(14), timedelta(28)],
        ["9", "10", "12"],
        ["2019-12-01", "2020-01-01", "2020-03-01"],
        ["2020-01-01 23:00", "2020-01-02 00:00", "2020-01-02 02:00"],
        ["2019-12", "2020-01", "2020-03"],
        ["2019m12", "2020m1", "2020m3"],
        ["2020.9", "2020.10", "2020.12"],
        ["Dec 2019", "Jan 2020", "Mar 2020"],
        ["December 2019", "January 2020", "March 2020"],
        ["Dec-19", "Jan-20", "Mar-20"],
        ["31dec2019", "01jan2020", "03jan2020"],
        ["31.12.2019", "31.01.2020", "31.03.2020"],
        ["12/31/2019", "1/31/2020", "3/31/2020"],
        ["01/12/2019", "01/01/2020", "01/03/2020"],
        ["2019Q4", "2020Q1", "2020Q3"],
        ["Q4 2019", "Q1 2020", "Q3 2020"],
        ["2019-H2", "2020-H1", "2021-H1"],
        ["2020-W53", "2021-W01", "2021-W03"],
        ["1999/00", "2000/01", "2002/03"],
        ["wave 9", "wave 10", "wave 12"],
        ["wave-9", "wave-10", "wave-12"],
        ["day -1", "day 0", "day 2"],
    ],
    ids=str,
)
def test_a_period_that_is_missing_still_counts(labels):
    first, second, fourth = labels
    assert calendar([fourth, first, second], "time").tolist() == [3, 0, 1]


def test_numbers_on_no_grid_count_one_each():
    assert calendar([0.5, 1.0, 1.75], "time").tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "labels",
    [["before", "during", "after"], ["Nov", "Dec", "Jan"], ["01/02/2020", "02/01/2020"]],
    ids=str,
)
def test_an_unclear_order_is_refused(labels):
    with pytest.raises(ValueError, match="order of the periods in 'when' is unclear"):
        calendar(labels, "when")
