"""The manifest's container as an ordinary process, with folders for its volumes. No cluster is involved."""

import signal
import socket
import urllib.error
import urllib.request

import yaml
from support.daemon import BINARY, ROOT, Daemon, tailrace

CONFIG, SERVICE, SET = yaml.safe_load_all((ROOT / "packaging/kubernetes.yaml").read_text())
POD = SET["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]


def answers(port, probe):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{CONTAINER[probe]['httpGet']['path']}", timeout=5) as page:
            return page.status == 200
    except (urllib.error.URLError, ConnectionError):
        return False


def test_the_container_runs_its_pipeline_and_answers_its_probes(tmp_path, source, sink):
    source.sql("create table t(id int primary key); insert into t values (1)")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    listened = f"0.0.0.0:{CONTAINER['ports'][0]['containerPort']}"
    assert (
        listened in CONTAINER["args"] and SERVICE["spec"]["ports"][0]["port"] == CONTAINER["ports"][0]["containerPort"]
    )

    volumes = {mount["name"]: tmp_path / mount["mountPath"].lstrip("/") for mount in CONTAINER["volumeMounts"]}
    assert set(volumes) == {
        each.get("metadata", each)["name"] for each in POD["volumes"] + SET["spec"]["volumeClaimTemplates"]
    }
    for folder in volumes.values():
        folder.mkdir(parents=True)
    blocks = yaml.safe_load(CONFIG["data"]["pipeline.yaml"])
    blocks["source"] |= source.as_source()
    blocks["sink"] |= sink.as_sink()
    (volumes["pipeline"] / "pipeline.yaml").write_text(yaml.safe_dump(blocks))
    for name in ("SOURCE_PASSWORD", "SINK_PASSWORD"):
        (volumes["secrets"] / name).write_text("any-password\n")

    def outside(word):
        return f"127.0.0.1:{port}" if word == listened else f"{tmp_path}{word}" if word.startswith("/") else word

    arguments = [outside(word) for word in CONTAINER["args"]]
    env = {each["name"]: outside(each["value"]) for each in CONTAINER["env"]}
    daemon = Daemon([BINARY, *arguments], tmp_path, 0, env)
    try:
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            daemon.wait_for(lambda probe=probe: answers(port, probe), probe)
        assert "reloaded" in tailrace("reload", arguments[1], env=env).stderr
        assert "orders: running" in tailrace("status", arguments[1], env=env).stdout
        assert sink.rows("table t") == source.rows("table t")
        assert (volumes["state"] / "orders").is_dir()
        daemon.process.send_signal(signal.SIGTERM)
        daemon.wait(timeout=POD["terminationGracePeriodSeconds"])
    finally:
        daemon.process.kill()
