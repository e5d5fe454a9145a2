"""The shipped alert rules, evaluated by Prometheus' own promtool."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[1]
RULES = ROOT / "monitoring" / "alerts.yml"
ALERTS = [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]]
UP = 'up{job="bikecast", instance="a"}'
FAILED = 'bikecast_requests_total{instance="a", route="/plan", status="500"}'
WEATHER = 'bikecast_provider_failing{provider="weather"}'
ERROR, BIAS = 'bikecast_forecast_error_ratio{model="town"}', 'bikecast_forecast_bias_ratio{model="town"}'
TOWN, ROUTE = {"model": "town"}, {"instance": "a", "route": "/plan"}
HEALTHY = {
    UP: "1x6000",
    'bikecast_requests_total{instance="a", route="/plan", status="200"}': "0+1000x6000",
    WEATHER: "0x6000",
    ERROR: "0.3x6000",
    BIAS: "0.05x6000",
}

# Each case: the series that differ from a healthy server's, a value a minute; a minute; and the alerts then.
CASES = {
    "a healthy server": ({}, 60, {}),
    "a dead server": ({UP: "1x10 0x10"}, 15, {"ServerDown": {"job": "bikecast", "instance": "a"}}),
    "a quick restart": ({UP: "1x10 0 1x10"}, 12, {}),
    "a target that vanished": ({UP: "1x10 stale"}, 20, {"NoServerScraped": {"job": "bikecast"}}),
    "a route's first 5xx": ({FAILED: "_x20 1x40"}, 22, {"RequestsFail": ROUTE}),
    "a later 5xx": ({FAILED: "1x20 2x40"}, 22, {"RequestsFail": ROUTE}),
    "a 5xx long ago": ({FAILED: "_x20 1x40"}, 45, {}),
    "a 5xx series at 0": ({FAILED: "_x20 0x40"}, 22, {}),
    "a provider that keeps failing": ({WEATHER: "0x5 1x30"}, 25, {"ProviderFails": {"provider": "weather"}}),
    "a provider that recovers": ({WEATHER: "0x5 1x5 0x30"}, 25, {}),
    "a refused version": ({'bikecast_model_refused{model="town"}': "1x5"}, 3, {"VersionRefused": TOWN}),
    "no counts": ({'bikecast_observation_age_seconds{model="town"}': "0+60x200"}, 190, {"CountsStopped": TOWN}),
    "doubted counts": ({'bikecast_doubted_hours{model="town"}': "0x5 2x5"}, 8, {"CountsDoubted": TOWN}),
    "a day of larger errors": ({ERROR: "0.3x4000 0.9x2000"}, 5500, {"ForecastDrifts": TOWN}),
    "a day of too low forecasts": ({BIAS: "-0.4x2000"}, 1500, {"ForecastIsBiased": TOWN}),
}


@pytest.mark.parametrize(("series", "minute", "firing"), CASES.values(), ids=CASES)
def test_the_right_alerts_fire_and_no_others(series, minute, firing, tmp_path):
    checks = [
        {"eval_time": f"{minute}m", "alertname": alert, "exp_alerts": []}
        | ({"exp_alerts": [{"exp_labels": firing[alert]}]} if alert in firing else {})
        for alert in ALERTS
    ]
    inputs = [{"series": name, "values": values} for name, values in (HEALTHY | series).items()]
    case = {"interval": "1m", "input_series": inputs, "alert_rule_test": checks}
    every = "1m" if minute < 1000 else "30m"
    file = tmp_path / "case.yml"
    file.write_text(yaml.safe_dump({"rule_files": [str(RULES)], "evaluation_interval": every, "tests": [case]}))
    result = subprocess.run(["promtool", "test", "rules", file], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_is_tried_and_in_the_runbook_and_reads_documented_metrics():
    assert {alert for _, _, firing in CASES.values() for alert in firing} == set(ALERTS)
    runbook, monitoring = ((ROOT / "docs" / name).read_text() for name in ("runbook.md", "monitoring.md"))
    assert [alert for alert in ALERTS if f"`{alert}`" not in runbook] == []
    assert [name for name in re.findall(r"bikecast_\w+", RULES.read_text()) if f"`{name}`" not in monitoring] == []
