"""The alert rules and the dashboard, through promtool, and against the metrics that the daemon has."""

import json
import re
import subprocess

import yaml
from support.daemon import ROOT
from support.tools import promtool

from . import generate

ALERTS = ROOT / "packaging/alerts.yaml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
PANELS = json.loads((ROOT / "packaging/dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]

# A value for each minute: first of a daemon that is well, then of one for which the alert must fire.
SERIES = {
    "TailraceDown": {'up{job="tailrace"}': ("1x60", "0x60")},
    "TailraceDisconnected": {"tailrace_connected": ("0x60", "0x60"), "tailrace_standby": ("1x60", "0x60")},
    "TailraceRetrying": {"tailrace_retries_total": ("0x30 2x30", "0+1x60")},
    "TailraceLagging": {"tailrace_lag_seconds": ("1x35 900x25", "900x35 0 900x25")},
    "TailraceSlotHoldsWal": {"tailrace_postgres_wal_held_bytes": ("1e9x60", "2e10x60")},
    "TailraceCopyBlocked": {"tailrace_postgres_blocking_pid": ("0x60", "-1x60")},
    "TailraceTableHeldBack": {'tailrace_flows{state="failed"}': ("0x60", "1x60")},
    "TailraceTableLeftOut": {"tailrace_postgres_tables_left_out": ("0x60", "1x60")},
    "TailraceDeadLetters": {"tailrace_dead_letters_total": ("3x60", "_x35 3x25")},
    "TailraceReloadRefused": {"tailrace_reload_failed": ("0x60", "1x60")},
}


def run_promtool(*arguments):
    done = subprocess.run([promtool(), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    run_promtool("check", "rules", ALERTS)
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": name, "values": both[ill]} for name, both in SERIES[rule["alert"]].items()],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "40m",
                    "exp_samples": [{"labels": f'{{alertname="{rule["alert"]}"}}', "value": 1}] * ill,
                }
            ],
        }
        for rule in RULES
        for ill in (0, 1)
    ]
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))
    run_promtool("test", "rules", tmp_path / "tests.yaml")


def test_the_dashboards_queries_parse(tmp_path):
    rules = [{"record": f"query_{i}", "expr": re.sub(r"\$__\w+", "5m", query)} for i, query in enumerate(QUERIES)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    run_promtool("check", "rules", tmp_path / "rules.yaml")


def test_only_metrics_and_labels_that_exist_are_used():
    metrics = generate.metrics()
    uses = [(rule["expr"], rule["annotations"]["summary"]) for rule in RULES]
    uses += [(target["expr"], target.get("legendFormat", "")) for panel in PANELS for target in panel["targets"]]
    for query, text in uses:
        names = set(re.findall(r"tailrace_\w+", query))
        assert names <= set(metrics), query
        labels = (
            re.findall(r"by \((\w+)\)", query)
            + re.findall(r"\$labels\.(\w+)", text)
            + re.findall(r"\{\{(\w+)\}\}", text)
        )
        assert set(labels) <= {"instance", *(label for name in names for label in metrics[name][2])}, query


def test_the_manual_says_what_to_do_about_each_alert():
    page = (ROOT / "docs/operating/day-to-day.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| `(Tailrace\w+)`", page, re.M) == [rule["alert"] for rule in RULES]
