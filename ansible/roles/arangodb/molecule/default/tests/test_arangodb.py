"""Each test goes on from the one before."""

import json
import os
import shlex

import pytest

from tests.rig.hosts import SCRATCH, converge

testinfra_hosts = ["docker://molecule-arangodb"]
# pytest would run the tests without it last.
pytestmark = pytest.mark.usefixtures("host")
SECRETS = SCRATCH / "secrets of arangodb"
IMAGE = os.environ["RIG_ARANGO_IMAGE"]
SERVER = "khipumaq-arangodb-1"
ASK = """
import base64, http.client, json, socket, ssl, sys
name, login, method, path, body = sys.argv[1:]
connection = http.client.HTTPConnection(name)
context = ssl.create_default_context(cafile="/etc/khipumaq/ca.pem")
context.verify_flags |= ssl.VERIFY_X509_STRICT
plain = socket.create_connection(("127.0.0.2", 8529))
connection.sock = context.wrap_socket(plain, server_hostname=name)
headers = {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()}
connection.request(method, path, body, headers)
print(connection.getresponse().status)
"""


def status(host, login, path="collection", body=None, name="db.example", method=None):
    request = (
        method or ("POST" if body else "GET"),
        f"/_db/khipumaq/_api/{path}",
        json.dumps(body) if body else "",
    )
    answer = host.run(shlex.join(["python3", "-c", ASK, name, login, *request]))
    return int(answer.stdout) if answer.succeeded else answer.stderr


def login(name):
    return f"{name}:{(SECRETS / 'logins' / name).read_text().strip()}"


def test_only_a_password_lets_anyone_in(host):
    assert status(host, login("ansible-ada@laptop")) == 200
    assert status(host, "root:") == status(host, "ansible-ada@laptop:guess") == 401


def test_an_agent_writes_records_but_not_the_schema(host):
    ada = login("ansible-ada@laptop")
    assert status(host, ada, "document/kq_values", {"_key": "kept"}) in (201, 202)
    assert status(host, ada, "collection", {"name": "mine"}) == 403
    assert status(host, ada, "document/kq_orders", {"_key": "mine"}) == 403
    assert not (SECRETS / "logins/ansible-bob@laptop").exists()


def test_it_listens_on_the_chosen_address_under_the_chosen_names(host):
    listening = host.socket.get_listening_sockets()
    assert [each for each in listening if each.endswith((":8529", ":8530"))] == [
        "tcp://127.0.0.2:8529"
    ]
    assert status(host, "root:", name="db.tailnet.example") == 401
    assert "Hostname mismatch" in status(host, "root:", name="other.example")


def test_the_check_passed_with_dump_and_restore(host):
    report = json.loads(host.check_output("cat /opt/khipumaq/current/checked-*"))
    assert report["passed"]
    assert "skip" not in {point["result"] for point in report["points"]}


def test_what_cannot_work_is_refused_before_any_change(host):
    host.check_output(
        "sed 's/ avx / /; s/ asimd / /' /proc/cpuinfo >/cpu; mount --bind /cpu /proc/cpuinfo"
    )
    output = converge(
        "arangodb",
        status=2,
        arangodb_min_free_gb=10**6,
        arangodb_address="db.example",
        arangodb_image="arangodb:4.0.0",
        arangodb_admin_password=os.urandom(12).hex(),
    )
    host.check_output("umount /proc/cpuinfo")
    for reason in (
        "needs a processor with",
        "lower arangodb_min_free_gb",
        "db.example is not an IP address of this host",
        "only a later patch release",
        "not the one that last worked",
        "changed=0",
    ):
        assert reason in output


@pytest.mark.parametrize(
    ("tag", "reason"), [("3.12.6", "only a later patch release"), ("latest", "an exact tag")]
)
def test_an_unsafe_image_is_refused(tag, reason):
    assert reason in converge("arangodb", status=2, arangodb_image=f"arangodb:{tag}")


def test_one_run_takes_a_patch_release_renews_the_certificate_and_drops_a_departed_user(host):
    ada, certificate = login("ansible-ada@laptop"), (SECRETS / "server.pem").read_text()
    # What a user can change about itself must not keep it from being removed.
    blank = {"extra": {"khipumaq": []}}
    assert status(host, ada, "user/ansible-ada@laptop", blank, method="PATCH") == 200
    host.check_output("docker tag %s arangodb:3.12.999", IMAGE)
    host.check_output(
        "echo by-hand | /opt/khipumaq/bin/khipumaq fleet add-user guest --password-file -"
        " --url https://127.0.0.2:8529 --ca-file /etc/khipumaq/ca.pem"
        " --admin-password-file /etc/khipumaq/admin-password"
    )
    converge(
        "arangodb",
        arangodb_image="arangodb:3.12.999",
        arangodb_certificate_days=3000,
        arangodb_certificate_renew_days=2000,
        agent_users=[{"name": "cy"}, {"name": "di"}],
    )
    assert (
        host.check_output("docker inspect --format={{.Config.Image}} %s", SERVER)
        == "arangodb:3.12.999"
    )
    assert "kept" in host.check_output("zcat -f /var/backups/khipumaq/3.12.*/kq_values*data*")
    served = "import ssl; print(ssl.get_server_certificate(('127.0.0.2', 8529)))"
    assert (
        host.check_output("python3 -c %s", served) == (SECRETS / "server.pem").read_text().strip()
    )
    assert (SECRETS / "server.pem").read_text() != certificate
    assert status(host, login("ansible-cy@laptop"), "document/kq_values/kept") == 200
    assert (status(host, ada), status(host, "guest:by-hand")) == (401, 200)


def test_a_slip_does_not_shut_every_machine_out(host):
    output = converge(
        "arangodb", status=2, arangodb_image="arangodb:3.12.999", agent_state="absent"
    )
    assert "would shut every machine out" in output
    assert status(host, login("ansible-cy@laptop")) == 200


def test_the_server_may_start_before_its_address_exists(host):
    assert "ip_nonlocal_bind = 1" in host.file("/etc/sysctl.d/60-khipumaq.conf").content_string
