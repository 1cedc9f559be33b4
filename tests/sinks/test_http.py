"""What is particular to the HTTP sink."""

import base64
import json
import random
import signal
import ssl
import subprocess
import threading
import time

import pytest
from support.daemon import ROOT, tailrace
from support.events import declared, event, feed, file_source, insert
from support.receiver import Receiver
from support.tls import certificate
from support.tools import python_with

SECRETS = ["whsec_" + base64.b64encode(bytes(range(start, start + 32))).decode() for start in (0, 100)]
VERIFY = """
import json, sys
from standardwebhooks import Webhook, WebhookVerificationError
def accepts(secret, headers, body):
    try:
        return bool(Webhook(secret).verify(body, headers))
    except WebhookVerificationError:
        return False
print(json.dumps([accepts(*each) for each in json.load(sys.stdin)]))
"""


def accepted(secret, requests):
    """Whether the reference library of Standard Webhooks accepts each request."""
    cases = json.dumps([(secret, each.headers, each.body.decode()) for each in requests])
    command = [python_with("standardwebhooks", "standardwebhooks==1.1.0"), "-I", "-c", VERIFY]
    return json.loads(subprocess.run(command, input=cases, text=True, stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture
def posting(pipeline):
    def make(receiver, count=1, **keys):
        made = pipeline(source=file_source(declared("public.t", id="INT", v="STRING")), sink=receiver.as_sink(**keys))
        return feed(made, *[insert("public.t", id=n, v="é") for n in range(count)])

    return make


@pytest.mark.parametrize("in_flight", [1, 4])
def test_a_receiver_that_fails_a_third_of_its_requests_gets_every_change_in_order_and_signed(posting, in_flight):
    dice, lock, busy = random.Random(3), threading.Lock(), [0, 0]

    def judge(_):
        with lock:
            pause, status = dice.uniform(0, 0.01), dice.choice([500, 429, None, *[200] * 6])
            busy[0] += 1
            busy[1] = max(busy)
        time.sleep(pause)
        with lock:
            busy[0] -= 1
        return status

    with Receiver(judge) as receiver:
        made = posting(receiver, 0, secret=SECRETS, **{"batch.size.max": 7, "inflight.requests.max": in_flight})
        changes = [event("u", "public.t", None, {"id": id, "v": f"é{n}"}) for n in range(6) for id in range(25)]
        feed(made, *changes, event("t", "public.t"), *changes).run()
        seen = [(each["after"]["id"], each["after"]["v"]) if each["after"] else None for each in receiver.events()]
        assert seen[len(changes)] is None
        for half in seen[: len(changes)], seen[len(changes) + 1 :]:
            assert sorted(half, key=lambda pair: pair[0]) == [(id, f"é{n}") for id in range(25) for n in range(6)]
    requests = receiver.requests
    assert (busy[1] > 1) == (in_flight > 1) and sum(each.status != 200 for each in requests) > len(requests) / 5
    assert all(accepted(SECRETS[0], requests)) and all(accepted(SECRETS[1], requests))
    assert accepted(SECRETS[0], [requests[0]._replace(body=requests[0].body + b" ")]) == [False]
    assert len({(each.headers["webhook-id"], each.body) for each in requests}) == len({each.body for each in requests})


def test_what_is_sent_again_after_a_crash_has_the_same_ids(posting):
    with Receiver() as receiver:
        made = posting(receiver, 3)
        made.run(env={"TAILRACE_FAILPOINT": "after-delivery:1"}, exit=-signal.SIGKILL)
        made.run()
    first, second = receiver.requests
    assert (first.body, first.headers["webhook-id"]) == (second.body, second.headers["webhook-id"])
    assert len({each["id"] for each in receiver.events()}) == 3


def test_retry_after_is_heeded(posting):
    answers = iter([(429, {"Retry-After": "1"}), 200])
    with Receiver(lambda _: next(answers)) as receiver:
        posting(receiver).run()
    assert receiver.requests[1].time - receiver.requests[0].time >= 1


@pytest.mark.parametrize(
    ("status", "message"), [(307, "not followed"), (401, "credentials"), (403, "privileges"), (404, "HTTP 404")]
)
def test_an_answer_that_no_retry_would_mend_stops_the_run_and_loses_nothing(posting, status, message):
    with Receiver() as elsewhere, Receiver(lambda _: (status, {"Location": elsewhere.url})) as receiver:
        made = posting(receiver, url=f"{receiver.url}/t0ken?key=t0ken")
        said = made.run(exit=78).stderr
        assert message in said and "t0ken" not in said and not elsewhere.requests
        made.edit(sink={"url": elsewhere.url}).run()
        assert [each["after"]["id"] for each in elsewhere.events()] == [0]


def test_a_password_that_the_receiver_repeats_in_base64_stays_out_of_the_log(posting):
    with Receiver(lambda _: 403, page=lambda request: f"no entry for {request.headers['Authorization']}") as receiver:
        said = posting(receiver, username="me", password="sesame").run(exit=78).stderr
    assert "no entry for Basic ****" in said and base64.b64encode(b"me:sesame").decode() not in said


def test_no_secret_that_the_receiver_repeats_reaches_the_log(posting):
    def page(request):
        said = f"Cannot POST {request.path} with {request.headers['Authorization'].split()[1]}"
        return said.ljust(1490) + "pw0123456789abcdef"

    with Receiver(lambda _: 404, page=page) as receiver:
        keys = {"url": "${URL}", "headers.Authorization": "Bearer b3arer", "password": "${PASSWORD}"}
        env = {"URL": f"{receiver.url}/t0ken?v=2&key=k3y-k3y", "PASSWORD": "pw0123456789abcdef"}
        said = posting(receiver, **keys).run(exit=78, env=env).stderr
    assert "Cannot POST /****/*****?v=2&key=******* with ******" in said and "pw0123" not in said


def test_an_event_that_the_receiver_refuses_is_found_and_can_be_a_dead_letter(posting):
    def judge(events):
        return 413 if len(events) > 8 else 422 if any(each["after"]["id"] == 13 for each in events) else 200

    with Receiver(judge) as receiver:
        made = posting(receiver, 30, secret=SECRETS[0])
        assert 'an event of public.t {"id":13}' in made.run(exit=65).stderr
        assert [each["after"]["id"] for each in receiver.events()] == list(range(13))
        receiver.requests.clear()
        made.edit(pipeline={"on-error": "dead-letter", "dead-letter.path": "letters.jsonl"}).run()
    assert [each["after"]["id"] for each in receiver.events()] == [n for n in range(30) if n != 13]
    assert all(accepted(SECRETS[0], receiver.requests))
    (letter,) = map(json.loads, (made.folder / "letters.jsonl").read_text().splitlines())
    assert json.loads(letter["message"])["after"]["id"] == 13


@pytest.mark.parametrize(
    ("format", "members"),
    [
        ("json", {"table": "public.t", "row": {"id": 0, "v": "é"}}),
        ("canal-json", {"type": "INSERT", "data": [{"id": 0, "v": "é"}]}),
    ],
)
def test_other_formats(posting, format, members):
    with Receiver() as receiver:
        posting(receiver, format=format).run()
    (sent,) = receiver.events()
    assert members.items() <= sent.items() and len(sent["id"]) == 28


def test_a_request_keeps_to_its_limit_in_bytes(posting):
    with Receiver() as receiver:
        feed(posting(receiver, 50, **{"batch.size.max.bytes": 2000}), insert("public.t", id=50, v="x" * 5000)).run()
    *small, large = (len(each.body) for each in receiver.requests)
    assert 1500 < max(small) <= 2000 < large and len(receiver.events()) == 51


def test_tls_a_client_certificate_and_headers(posting, tmp_path):
    (server, server_key), (client, client_key) = certificate(tmp_path, "server"), certificate(tmp_path, "client")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client)
    context.load_cert_chain(server, server_key)
    context.verify_mode = ssl.CERT_REQUIRED
    with Receiver(tls=context) as receiver:
        made = posting(receiver, username="u", password="p", **{"headers.X-Team": "${TEAM}"})
        assert "ssl options" in made.call("check", exit=78, env={"TEAM": "a b"}).stderr
        made.edit(
            sink={
                "ssl.ca.location": str(server),
                "ssl.certificate.location": str(client),
                "ssl.key.location": str(client_key),
            }
        )
        made.call("check", env={"TEAM": "a b"})
        assert not receiver.requests
        made.run(env={"TEAM": "a b"})
    wanted = {"X-Team": "a b", "Authorization": "Basic dTpw", "Content-Type": "application/json"}
    assert wanted.items() <= receiver.requests[0].headers.items()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"url": "ftp://127.0.0.1/"}, "must start with http"),
        ({"url": "http://u:hunter2@127.0.0.1/"}, "must not hold a user"),
        ({"secret": "hunter2!"}, "whsec_ and base64"),
        ({"headers.A": "hunter2\r\nB: c"}, "must be one line"),
        ({"headers.a b": "c"}, "not a header's name"),
        ({"headers.Webhook-Id": "c"}, "is set by tailrace"),
    ],
)
def test_options_that_cannot_work_are_refused(posting, keys, message):
    said = posting(Receiver(), **keys).call("check", "--offline", exit=78).stderr
    assert message in said and "hunter2" not in said


def test_init(tmp_path):
    with Receiver() as receiver:
        (tmp_path / "in.jsonl").write_text(json.dumps(insert("public.t", id=1)) + "\n")
        tailrace("init", "file:in.jsonl", f"{receiver.url}/a%20b", cwd=tmp_path)
        tailrace("run", "pipeline.yaml", "--state-dir", "state", cwd=tmp_path)
    assert [each.path for each in receiver.requests] == ["/hook/a%20b"]
    assert "url: ${SINK_URL}" in tailrace("init", "datagen", "https://example.com/x?token=1", "--output", "-").stdout


def test_the_example():
    shown = subprocess.run([ROOT / "examples/http/run.sh"], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "answered 503" in shown and "answered 401" not in shown
    assert [line[2] for line in shown.splitlines() if line.endswith("}")] == ["r", "r", "u", "d"]
