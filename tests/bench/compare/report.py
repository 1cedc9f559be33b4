"""Prints results, and keeps them as JSON and as a chart."""

import json
import math
import os
import re
from html import escape
from pathlib import Path

VERSION = 1
FIGURES = {
    "seconds": "time",
    "cpu_seconds": "CPU time",
    "mib": "memory",
    "p99_ms": "p99 delay",
    "first_seconds": "first run",
    "restart_seconds": "restart",
    "verify_seconds": "verify",
}


def verdict(met):
    return "met" if met else "MISSED"


def show(name, result):
    if "output" in result:
        print(f"{name} ({result['took_seconds']} s, exit {result['exit']})\n{result['output']}", flush=True)
        return
    print(f"{name}: {result['work']}; {result['count']:,} rows ({result['took_seconds']} s)")
    for who, figures in (("tailrace", result["ours"]), (result["peer"], result["theirs"])):
        rate = f"{result['count'] / figures['seconds']:,.0f} a second, " if "seconds" in figures else ""
        print(f"  {who:22} {rate}" + ", ".join(f"{key} {value:.2f}" for key, value in figures.items()))
    for each in result["ratios"]:
        target = (
            f" (target {each['target']:.2f}x: {verdict(each['ratio'] >= each['target'])})" if each["target"] else ""
        )
        print(f"  {FIGURES[each['figure']]}: {each['ratio']:.2f}x{target}")
    for part, each in result.get("parts", {}).items():
        ours, theirs, ratio = each["ours"], each["theirs"], each["ratios"][0]
        print(
            f"    {part:9} {ours['cpu_seconds']:6.2f} against {theirs['cpu_seconds']:6.2f} CPU seconds, in {ours['mib']:3.0f} MiB: "
            f"{ratio['ratio']:5.2f}x (target {ratio['target']:.2f}x: {verdict(ratio['ratio'] >= ratio['target'])})"
        )
    for key, limit in result["limits"].items():
        print(f"  {key} at most {limit}: {verdict(result['ours'][key] <= limit)}")
    print(flush=True)


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{os.cpu_count()} cores of {model[1] if model else os.uname().machine}, {memory:.0f} GiB"


def chart(rows):
    """A bar for each ratio, from 1x, on a scale that doubles at each line."""
    bars = [(row, each) for row in rows.values() for each in row.get("ratios", [])]
    marks = [1, *(value for _, each in bars for value in (each["ratio"], each["target"]) if value)]
    low, high = math.floor(math.log2(min(marks))), math.floor(math.log2(max(marks))) + 1
    left, width, top, step = 500, 340, 56, 22
    bottom = top + step * len(bars)

    def x(ratio):
        return round(left + width * (math.log2(ratio) - low) / (high - low), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-40 0 940 {bottom + 12}" font-family="sans-serif" font-size="12">',
        '<rect x="-40" width="100%" height="100%" fill="white"/>',
        '<text x="12" y="22" font-size="14">The peer\'s figure over tailrace\'s: more is better. A black mark is the target.</text>',
    ]
    for ratio in (2**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{x(ratio)} {top - 6}V{bottom}" stroke="{"#555" if ratio == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x(ratio)}" y="{top - 10}" text-anchor="middle" fill="#555">{ratio:g}x</text>')
    for index, (row, each) in enumerate(bars):
        y, ratio, target = top + step * index, each["ratio"], each["target"]
        start, end = sorted((x(1), x(ratio)))
        label = escape(f"{row['work']} ({FIGURES[each['figure']]}, {row['peer']})")
        colour = "#c8702a" if ratio < (target or 1) else "#2a6fb0"
        parts.append(f'<text x="{left - 8}" y="{y + 13}" text-anchor="end" font-size="11">{label}</text>')
        parts.append(f'<rect x="{start}" y="{y + 2}" width="{end - start:.1f}" height="14" fill="{colour}"/>')
        parts.append(f'<text x="{max(end, x(target or 1)) + 6:.1f}" y="{y + 13}">{ratio:.2f}x</text>')
        if target:
            parts.append(f'<path d="M{x(target)} {y}v18" stroke="black" stroke-width="2"/>')
    return "\n".join([*parts, "</svg>\n"])


def save(folder, name, result):
    path = folder / "performance.json"
    earlier = json.loads(path.read_text()) if path.exists() else {}
    rows = earlier["rows"] if (earlier.get("version"), earlier.get("machine")) == (VERSION, machine()) else {}
    rows[name] = json.loads(json.dumps(result), parse_float=lambda text: round(float(text), 4))
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"version": VERSION, "machine": machine(), "rows": rows}, indent=1) + "\n")
    (folder / "performance.svg").write_text(chart(rows))
