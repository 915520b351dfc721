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
TWO = [{"name": "cy", "person": "Cy"}, {"name": "di", "person": "Di"}]
# Runs a command beside a server with one status for its availability, and one for the rest.
BESIDE_A_SERVER = """
import http.server, subprocess, sys, threading
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(int(sys.argv[1 if "availability" in self.path else 2]))
server = http.server.HTTPServer(("127.0.0.1", 8530), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.exit(subprocess.call(["busybox", "sh", "-c", 'wget() { busybox wget "$@"; }; ' + sys.argv[3]]))
"""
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


@pytest.mark.parametrize(("other_status", "is_healthy"), [("401", True), ("503", False)])
def test_a_read_only_server_is_healthy_and_one_that_starts_is_not(host, other_status, is_healthy):
    shown = host.check_output("docker inspect --format='{{json .Config.Healthcheck}}' %s", SERVER)
    command = ["python3", "-c", BESIDE_A_SERVER, "503", other_status, json.loads(shown)["Test"][1]]
    assert host.run(shlex.join(command)).succeeded == is_healthy


def test_several_accounts_need_their_people(host):
    output = converge("arangodb", status=2, agent_users=[TWO[0], {"name": "di"}])
    assert "does not say whose these are: di on laptop. Add `person: NAME`" in output
    assert "changed=0" in output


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
        agent_users=TWO,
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


def test_check_mode_shows_each_change_of_a_login_and_the_real_run_makes_those(host):
    cy, di, password = login("ansible-cy@laptop"), login("ansible-di@laptop"), os.urandom(9).hex()
    users = [{"name": "cy", "person": "Cyd", "password": password}, {"name": "ed", "person": "Ed"}]
    shown = (
        "-ansible-cy@laptop reads the sessions of Cy -ansible-di@laptop reads the sessions of Di"
        " +ansible-cy@laptop reads the sessions of Cyd, with a new password"
        " +ansible-ed@laptop reads the sessions of Ed guest reads"
    )
    for mode, statuses in ((["--check"], [200, 200, 401, 401]), ([], [401, 401, 200, 200])):
        output = converge(
            "arangodb",
            options=["--diff", *mode],
            arangodb_image="arangodb:3.12.999",
            agent_users=users,
        )
        assert shown in output
        assert password not in output
        logins = (cy, di, f"ansible-cy@laptop:{password}", login("ansible-ed@laptop"))
        assert [status(host, each) for each in logins] == statuses
    assert "Rename Cy to Cyd." in output


def test_a_slip_does_not_shut_every_machine_out(host):
    output = converge(
        "arangodb", status=2, arangodb_image="arangodb:3.12.999", agent_state="absent"
    )
    assert "would shut every machine out" in output
    assert status(host, login("ansible-ed@laptop")) == 200


def test_the_server_may_start_before_its_address_exists(host):
    assert "ip_nonlocal_bind = 1" in host.file("/etc/sysctl.d/60-khipumaq.conf").content_string
