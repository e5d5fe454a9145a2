import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from bikecast.training.report.findings import HeldOut, Losses
from bikecast.training.report.page import coverage, worst_days
from tests.tables import repairs, train_on

STEPS = np.arange(1, 101)
FALLING = 0.1 + np.exp(-STEPS / 10)
MARKUP = '<img src="x" onerror="console.error(1)"></script>'


@pytest.fixture(scope="module")
def opened():
    """Shows a report with no network. It must draw both charts, log nothing, and ask for no other file."""
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_context(offline=True)

        def show(version):
            page, noticed, address = context.new_page(), [], (version / "report.html").as_uri()
            page.on("request", lambda request: noticed.append(request.url))
            page.on("console", lambda message: noticed.append(message.text))
            page.on("pageerror", lambda error: noticed.append(error.message))
            page.goto(address, timeout=120_000)
            for chart in ("predictions", "losses"):
                page.wait_for_selector(f"#{chart} .scatterlayer .trace", state="attached")
            assert noticed == [address]
            return page

        yield show


def test_a_demand_models_report_marks_its_worst_days(opened, trained_store):
    page = opened(trained_store / "town/1")
    days = page.locator("#worst td:first-child").all_inner_texts()
    assert days
    assert all("2025-05-12" <= day <= "2025-06-01" for day in days)
    assert page.locator("#predictions .layer-below .shapelayer path").count() >= len(days)
    assert 50 < int(page.inner_text("#coverage b").rstrip("%")) <= 100
    assert "_" not in page.inner_text(".scores")


def test_a_report_warns_of_overfitting_and_shows_the_users_text_as_text(opened, tmp_path):
    table = repairs(40).assign(repairs=np.random.default_rng(0).normal(size=40), date=MARKUP)
    training = {"epochs": 400, "batch_size": "all"}
    train_on(tmp_path, table, training=training, report={"name_rows_by": ["date"]})
    page = opened(tmp_path / "store/repairs/1")
    assert page.locator(".warning").first.inner_text().startswith("This model overfits")
    assert page.inner_text("#worst td:first-child") == MARKUP
    assert MARKUP in page.text_content("#predictions .xtick")


def test_a_classifiers_report_lists_the_rows_that_it_gets_wrong(opened, tmp_path):
    table = repairs()
    _, model = train_on(
        tmp_path,
        table,
        target={"classes": "above_mean"},
        training={"epochs": 1},
        report={"day": "date", "name_rows_by": ["date"]},
    )
    test = table[240:]
    wrong = test.date[model.predict(test.to_dict("records")) != (test.repairs > table.repairs[:240].mean())].tolist()
    assert wrong
    assert opened(tmp_path / "store/repairs/1").locator("#wrong td:first-child").all_inner_texts() == wrong


def test_only_weights_from_after_the_turn_count_as_overfitting():
    turning = Losses(STEPS, FALLING, FALLING + np.maximum(STEPS - 50, 0) / 200)
    assert "did best on held-out rows at epoch 48" in turning.overfitting()
    assert replace(turning, kept=50).overfitting() is None
    assert Losses(STEPS, FALLING, 1.5 * FALLING).overfitting() is None
    assert "10.0 times" in Losses(STEPS, FALLING / 10, np.ones(100) / 10).overfitting()


def test_unknown_hours_count_neither_for_the_worst_day_nor_for_coverage():
    actual, predicted = np.array([10, 10, 20, np.nan, 3, 11]), np.array([10.0, 11, 10, 500, 10, 10])
    held_out = HeldOut("trips", list("aabbcc"), actual, predicted, predicted - 2, predicted + 2)
    assert worst_days(held_out) == [("b", 20, 10, 10)]
    assert coverage(held_out) == pytest.approx({"below": 0.2, "inside": 0.6, "above": 0.2})
