"""Every secret here is made up, and assembled when the test runs."""

import base64
import json
import random
import re
import string
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import khipumaq
from khipumaq.clients.lines import Block
from khipumaq.clients.scrub import Scrubber
from khipumaq.config import Settings
from khipumaq.redaction import Redactor
from khipumaq.system.paths import Dirs
from tests.arangodb import Server
from tests.support.home import said
from tests.support.secrets import KINDS, forms
from tests.support.transcripts import Claude, Codex, line

_random = random.Random(1)
NOWHERE = Dirs({"HOME": "/nonexistent"})


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(_random.choices(alphabet, k=length))


def segment(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")


def pem(lines, start=True, end=True):
    label = "RSA PRIVATE " + "KEY-----"
    return "\n".join([f"-----BEGIN {label}"] * start + lines + [f"-----END {label}"] * end)


KEY_LINES = [noise(64) for _ in range(3)]
RANDOM = noise(14) + "7q2"
BASE64 = string.ascii_letters + string.digits + "+/"
WORD = "sword" + "fish"
TOKENS = {
    "anthropic-key": "sk-" + "ant-api03-" + noise(90),
    "openai-key": "sk-" + "proj-" + noise(70),
    "api-key": "sk-" + noise(48),
    "github-token": "ghp" + "_" + noise(36),
    "gitlab-token": "glpat" + "-" + noise(20),
    "aws-key": "AKIA" + noise(16, string.ascii_uppercase + "234567"),
    "google-key": "AIza" + noise(35),
    "slack-token": "xoxb" + "-1234567890-" + noise(24),
    "stripe-key": "sk_" + "live_" + noise(24),
    "npm-token": "npm" + "_" + noise(36),
    "pypi-token": "pypi" + "-AgEIcHlwaS5vcmc" + noise(60),
    "huggingface-token": "hf" + "_" + noise(34, string.ascii_letters),
    "sendgrid-key": "SG" + f".{noise(22)}.{noise(43)}",
    "jwt": ".".join([segment({"alg": "HS256"}), segment({"sub": "test"}), noise(43)]),
    "private-key": pem(KEY_LINES),
}
TOKEN = TOKENS["github-token"]
# Text with a place for a secret, the secret, and its kind.
IN_CONTEXT = [
    ("postgres://app:{}@db:5432/x", RANDOM, "url-password"),
    ("redis://:{}@cache", WORD, "url-password"),
    ("https://ada:{}@example.com/a@b", f"p@{RANDOM}", "url-password"),
    ("https://{}@example.com/a.git", noise(40, "0123456789abcdef"), "token"),
    ("export DB_PASSWORD={}\nls", WORD, "password"),
    ("PGPASSWORD={} psql", f"{WORD}#1!", "password"),
    ("SMTP_PASS={}", WORD, "password"),
    ("password: {}\nuser: ada", WORD, "password"),
    ("password = {}", f"{WORD}2", "password"),
    ("password={}", "correct-horse-" + "battery", "password"),
    ('password = "{}"', "correct horse " + "battery", "password"),
    ("connect(password='{}', host=h)", WORD, "password"),
    ("connect(password='{}')", f"${RANDOM}", "password"),
    ('{{"user": "ada", "password": "{}"}}', WORD, "password"),
    ('const apiKey: string = "{}";', RANDOM, "secret"),
    ('token := "{}"', RANDOM, "secret"),
    ("os.environ['API_KEY'] = '{}'", RANDOM, "secret"),
    ("aws_secret_access_key = {}", f"/{noise(19)}+{noise(19)}", "secret"),
    ("SECRET_KEY_BASE={}", noise(64, "0123456789abcdef"), "secret"),
    ("GET /v1?access_token={}&page=2", RANDOM, "secret"),
    ("Server=db;Pwd={};Database=x", RANDOM, "password"),
    ("password={}", "Sup3r" + "Secret", "password"),
    ("POSTGRES_PASSWORD: {}", "s3cret" + "pass", "password"),
    ("POSTGRES_PASSWORD: {}", "mysecret" + "passwort", "password"),
    ('psql "host=db password={}"', "hunter2" + "secret", "password"),
    ("password={}", "monkey" + "business", "password"),
    ("Use DB_PASSWORD={}, then restart", "hunter" + "22", "password"),
    ("DB_PASSWORD={}", "TOP" + "SECRET", "password"),
    ("api_key={}", "abcdef" + "123456", "secret"),
    ("postgres://app:{}@db/x", "sec" + "ret", "url-password"),
    ("psql --password {}", "correct-horse-" + "battery", "password"),
    ("STRIPE_KEY={}", RANDOM, "secret"),
    ("API_KEY_OPENAI={}", RANDOM, "secret"),
    ("DB_PASSWORD_PRIMARY={}", f"{WORD}7", "password"),
    ("DB_PASSWORD={}", "ADMIN" + "123", "password"),
    ("DB_PASSWORD={}", "john.doe" + "99", "password"),
    ('DB_PASSWORD="{}"', "super_secret_" + "pass_word", "password"),
    ("auth: {{ user: 'a', pass: '{}' }}", WORD, "password"),
    ('{{"auth": "{}"}}', noise(24), "secret"),
    ("client-key-data: {}", noise(80), "secret"),
    ("- name: DB_PASSWORD\n  value: {}", WORD, "password"),
    ('{{"name":"DB_PASSWORD","value":"{}"}}', WORD, "password"),
    ("define('DB_PASSWORD', '{}');", WORD, "password"),
    ('password: str | None = "{}"', WORD, "password"),
    ('password = """{}"""', WORD, "password"),
    ('#define WIFI_PASSWORD "{}"', WORD, "password"),
    ("ENV DB_PASSWORD {}", WORD, "password"),
    ("machine h login ada password {}", WORD, "password"),
    ("aws configure set aws_secret_access_key {}", noise(40), "secret"),
    ("CREATE USER a WITH PASSWORD '{}';", WORD, "password"),
    ("alter user a identified by '{}'", WORD, "password"),
    ("docker login -u ada -p {}", WORD, "password"),
    ('["mysql","-u","root","-p{}"]', WORD, "password"),
    ('["curl", "-u", "ada:{}"]', WORD, "password"),
    ('["tool","--password","{}"]', WORD, "password"),
    ("ada:{}@tcp(db:3306)/shop", WORD, "url-password"),
    ("postgres://app:{}@db/x", f"{noise(9)}/{RANDOM}=", "url-password"),
    ("Authorization: {}", noise(32), "token"),
    ("<password>{}</password>", WORD, "password"),
    ("login --password {} --user ada", RANDOM, "password"),
    ("login --token={}", RANDOM, "secret"),
    ("mysql -u root -p{} shop", WORD, "password"),
    ("curl -u ada:{} https://example.com", WORD, "password"),
    ('curl -H "Authorization: Bearer {}"', RANDOM, "token"),
    ("Authorization: Basic {}", base64.b64encode(f"ada:{WORD}".encode()).decode(), "token"),
    ("The password is {}.", f"{WORD}42", "password"),
    ("**Password:** `{}`", RANDOM, "password"),
    ("https://hooks.slack" + ".com/services/{}", f"T0/B0/{noise(24)}", "webhook"),
    ("{}\nnext output", pem(KEY_LINES, end=False), "private-key"),
    ("cut:\n{}", pem(KEY_LINES, start=False), "private-key"),
    ("     1→{}", pem(KEY_LINES).replace("\n", "\n     2→"), "private-key"),
    *(("see {}, then", token, kind) for kind, token in TOKENS.items()),
]
ORDINARY = [
    "commit 9b7cfc9e1d4a2f6b8c0d3e5f7a9b1c2d4e6f8a0b",
    "sha256:" + "0123456789abcdef" * 4,
    "session 5605eadd-7308-4713-9e81-52ddd9beb758",
    'password = os.environ["DB_PASSWORD"]',
    "password = getpass.getpass()",
    "connect(user=user, password=password)",
    "login(password=args.password, token=tok)",
    "self.password = hashed",
    "def login(password: str, token: Optional[str] = None):",
    "password: SecretStr",
    '{"item_key": "5605eadd-7308-4713-9e81-52ddd9beb758"}',
    "build_key=" + "0123456789abcdef" * 4,
    "S3_KEY=exports/2024/a1b2c3d4",
    'PASSWORD_HASHER = "argon2" PASSWORD_ALGORITHM=pbkdf2_sha256',
    "password = newpassword",
    "login(password=secret)",
    "Load the library identified by 'name'.",
    "**All three checks pass:** `lint`",
    "key: ed25519.Ed25519PrivateKey, private_key: ed25519.Ed25519PrivateKey",
    "user_pass = '%s:%s' % (user, password)",
    'token = r"[0-9a-z]+x*"',
    "token = b64encode(userpass).decode()",
    "token = self._fp.read(1)[0]",
    "private_key = Ed25519PrivateKey.from_private_bytes(d)",
    "private_key: PKCS7PrivateKeyTypes,",
    "SERVER_AUTH = '1.3.6.1.5.5.7.3.1'",
    '"@inquirer/password": "^4.0.10"',
    'fields = ["username", "password", "email"]',
    'for name in ("DB_PASSWORD", "DB_USER"):',
    "Set DB_PASSWORD before you start",
    "CACHE_KEY=9b7cfc9e1d4a2f6b8c0d3e5f7a9b1c2d TOKEN_FILE=token2.txt",
    'PREFIX_KEY = "user:profile:v2"',
    "GET /a?key=5605eadd-7308-4713-9e81-52ddd9beb758",
    "docker run mysql -p3306:3306",
    "http://localhost:5173/node_modules/@vite/client",
    "password: string;",
    "if password == other and token != expected:",
    "const token = await fetchToken();",
    "Token: cfg.Token,",
    "token = lexer.next_token",
    "API_KEY = settings.API_KEY",
    "password1 = form.password1",
    'ACCESS_TOKEN = "access_token"',
    '{"token": "punctuation.definition"}',
    '{"password": "Enter your password"}',
    "DB_PASSWORD=$DB_PASSWORD API_KEY=${API_KEY} TOKEN=<token>",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    "OPENAI_API_KEY=your-api-key-here",
    "id-token: write",
    "max_tokens=4096 token_count: 123456789",
    "PWD=/home/ada/src",
    "--- PASS: TestSync2 (0.01s)",
    "Invalid password: expected at least 8 characters",
    "use the --password option",
    "postgres://user:password@localhost:5432/db",
    "https://example.com:8080/a?mail=ada@example.com",
    "git@example.com:acme/api.git ssh://git@example.com:22/a",
    "task-runner-for-the-nightly-import-2 sk-learn-is-a-library-for-python",
    "Authorization: Bearer $TOKEN",
    'if "-----BEGIN PRIVATE KEY-----" in text and "-----END PRIVATE KEY-----" in text:',
    "mysql -p --port 3306",
    "NotificationPreferenceStore.Update.WhenTheAccountHasBeenSuspended",
    "admin_pw = read_password()",
    "| Check | PASS |\n| lint | AllowedHosts |",
    "bucket logs-us1 in glagent-configuration-for-the-cluster",
    "\x1b[32mok\x1b[0m",
]


@pytest.fixture(scope="module")
def redactor():
    return Redactor(Settings(NOWHERE))


def scrubbed(redactor, data):
    (result,) = Scrubber(redactor).lines(Block(data, 1))
    return result


def label(case):
    return f"{case[2]} in {case[0][:24]!r}"


@pytest.mark.parametrize("case", IN_CONTEXT, ids=label)
def test_a_secret_is_replaced_and_its_surroundings_are_not(redactor, case):
    context, secret, kind = case
    redacted = context.format(f"[redacted:{kind}]")
    assert redactor.text(context.format(secret)) == redacted
    assert redactor.text(redacted) == redacted


# The forms in the lists that the rules get wrong, mostly since they read just like the other kind.
STORED = {
    "WIFI_PASSWORD=§word §word",
    "printf '§chosen\\n§chosen\\n' | passwd ada",
    'echo -e "§chosen\\n§chosen" | passwd ada',
    'send "§chosen\\r"',
    "- value: §chosen⏎  name: DB_PASSWORD",
    '"app" "§random"',
    "app = §chosen",
    "password §word",
    "pin: §digits",
    "| user | pass |⏎|--|--|⏎| ada | §chosen |",
    'key = b"§base64"',
    'encryptionSalt = "§hex"',
    'twilio = Client(sid, "§hex")',
    "user app on >§random ~* +@all",
    "cloudflared service install §base64url",
    "poetry config http-basic.corp ada §chosen",
    "sonar-scanner -Dsonar.login=§hex40",
    "kafka-configs --add-config 'SCRAM-SHA-256=[password=§word]'",
    'echo "token is $API_TOKEN" ⇒ token is §hex40',
    "echo -n '§word' | base64 ⇒ §b64word",
    "pass github ⇒ §random",
    "flarp_§hex",
    "here: vx_§hex40",
    "QZX§token",
}
MARKED = {
    '"secret": "Geheimnis"',
    "--starting-token §id28",
    "Password: management",
    "password: description",
    'password: "mdi-lock-outline"',
    'login("admin", "dashboard")',
    "{'pass': 'bandpass', 'stop': 'bandstop'}",
}
SECRET_FORMS = [form for form in forms("secret_forms") if form.written not in STORED]
LOOK_ALIKES = [form for form in forms("look_alikes") if form.written not in MARKED]


def is_in(secret, text):
    return secret[:7] in text or secret[-7:] in text


@pytest.mark.slow
def test_a_sweep_stores_no_everyday_form_and_changes_no_look_alike(home):
    session = Claude().user("Look")
    for form in (*SECRET_FORMS, *LOOK_ALIKES):
        session.bash(form.command, form.text + "\n")
    home.swept(session.reply("Done"))
    records = map(json.loads, b"".join(home.archived()).splitlines())
    messages = (record["message"] for record in records if record["type"] != "khipumaq.folders")
    blocks = (block for message in messages for block in message["content"])
    outputs = [block["content"] for block in blocks if "tool_use_id" in block]
    stored = zip(SECRET_FORMS, outputs, strict=False)
    assert [form.written for form, output in stored if is_in(form.secret, output)] == []
    assert outputs[len(SECRET_FORMS) :] == [form.text + "\n" for form in LOOK_ALIKES]


def behind(margin):
    return lambda text: "\n".join(margin.format(n) + row for n, row in enumerate(text.split("\n")))


DISGUISES = {
    "numbered": behind("{:6}→"),
    "tabbed": behind("{:6}\t"),
    "added": behind("+"),
    "grepped": behind("src/a.conf:{}:"),
    "windows": lambda text: f"one\n{text}\n".replace("\n", "\r\n"),
    "nested": lambda text: json.dumps({"output": json.dumps({"text": f"one\n{text}\n", "n": 1})}),
}


@pytest.mark.slow
@pytest.mark.parametrize("disguise", DISGUISES)
def test_margins_and_escapes_neither_hide_a_secret_nor_make_one(redactor, disguise):
    def read(form):
        return scrubbed(redactor, line({"text": DISGUISES[disguise](form.text)})).record["text"]

    def texts(among):
        has_margin = re.compile(r"\s*\d+[→\t|]|\+|\S+[:-]\d+[:-]|-\S| - ").match
        return [form for form in among if "⇒" not in form.written and not has_margin(form.text)]

    assert [form.written for form in texts(SECRET_FORMS) if is_in(form.secret, read(form))] == []
    assert [form.written for form in texts(LOOK_ALIKES) if "[redacted" in read(form)] == []


def test_a_secret_under_a_repeated_key_is_not_archived(redactor):
    data = f'{{"text":"{TOKEN}","text":"fine"}}'.encode()
    assert scrubbed(redactor, data).data == b'{"text":"fine"}'


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_that_an_independent_scanner_knows_is_redacted(redactor, kind):
    context, secret = KINDS[kind]
    text = scrubbed(redactor, line({"text": context.format(secret)})).record["text"]
    assert re.sub(r"\[redacted:[\w-]+\]", "{}", text) == context


@pytest.mark.parametrize("case", IN_CONTEXT, ids=label)
def test_a_secret_is_found_however_deep_in_json_it_is_and_however_escaped(redactor, case):
    context, secret, _ = case
    text = "first line\n" + context.format(secret)
    telling = max(secret.split(), key=len)[-8:]
    everything_escaped = "".join(f"\\u{ord(character):04x}" for character in text)
    damaged = line({"text": text})[:-3] + b"\n"
    for data in (
        line({"text": text}),
        line({"arguments": json.dumps({"cmd": text})}),
        line({"input": f"run({json.dumps({'output': json.dumps([text])})})"}),
        line({"text": text}).replace(b"/", b"\\/"),
        f'{{"text":"{everything_escaped}"}}\n'.encode(),
        damaged,
    ):
        result = scrubbed(redactor, data)
        assert telling not in result.data.decode()
        # In a damaged line, the lines of a key cannot be told from those of an image.
        is_like_an_image = data == damaged and "PRIVATE KEY" in text
        mark = r"\[redacted:|\[image removed" if is_like_an_image else r"\[redacted:"
        assert re.search(mark, result.data.decode())
        assert json.loads(result.data) == result.record


@pytest.mark.parametrize("text", ORDINARY)
def test_hashes_ids_and_code_stay_byte_for_byte(redactor, text):
    data = json.dumps({"text": text, "nested": json.dumps({"cmd": text})}).encode()
    assert scrubbed(redactor, data + b"\n").data == data


@pytest.mark.parametrize(
    "record",
    [
        {"input": {"password": RANDOM}},
        {"headers": {"Authorization": f"Bearer {RANDOM}"}},
        {"command": ["mysql", "-u", "root", f"-p{RANDOM}"]},
        {"env": [{"name": "DB_PASSWORD", "value": RANDOM}]},
        {"input": {"api_key": [RANDOM]}},
        {"env": {"SERVICE_TOKEN": RANDOM}},
        {f"{TOKEN}{RANDOM}": "a key can hold one too"},
        {"lines": [f"+{row}" for row in pem([*KEY_LINES, RANDOM]).split("\n")]},
        {"text": f'\x1b[34m"password"\x1b[0m: \x1b[32m"{RANDOM}"\x1b[0m'},
    ],
)
def test_structure_and_colour_do_not_hide_a_secret(redactor, record):
    assert RANDOM.encode() not in scrubbed(redactor, line(record)).data


@pytest.mark.slow
@pytest.mark.parametrize(
    ("context", "length", "alphabet"),
    [
        ("postgres://app:{}@db/x", 32, BASE64),
        ("AWS_SECRET_ACCESS_KEY={}", 40, BASE64),
        ("SECRET_KEY={}", 50, string.ascii_lowercase + string.digits + "!@#$%^&*(-_=+)"),
        ("password: {}", 12, string.ascii_letters + string.digits),
        ("api_key = {}", 32, "0123456789abcdef"),
    ],
)
def test_at_least_99_in_100_generated_secrets_are_caught(redactor, context, length, alphabet):
    seeded = random.Random(2)
    secrets = ["".join(seeded.choices(alphabet, k=length)) for _ in range(1000)]
    assert sum(secret[1:9] in redactor.text(context.format(secret)) for secret in secrets) <= 10


FRAGMENTS = st.sampled_from(
    [
        *(c.format(s) for c, s, _ in IN_CONTEXT),
        *ORDINARY,
        *(form.text for form in SECRET_FORMS),
        *"\"'\\\n =:@",
        "password",
        "[redacted:x]",
    ]
)


@given(st.lists(FRAGMENTS | st.text(max_size=5), max_size=6).map("".join))
def test_redacting_twice_is_redacting_once_and_no_trigger_is_missed(redactor, text):
    once = redactor.text(text)
    assert redactor.text(once) == once
    assert scrubbed(redactor, line({"text": text})).record == {"text": once}


def test_no_pattern_repeats_a_group_possessively():
    """On Python 3.11.2 that let quoted secrets through, which no test on a later one shows."""
    sources = list(Path(khipumaq.__file__).parent.rglob("*.py"))
    possessive = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+")
    assert sources
    assert [path.name for path in sources if possessive.search(path.read_text())] == []


def test_no_channel_lets_a_secret_reach_the_disk(home):
    session = Claude(f"/srv/{TOKEN}").user(f"use {TOKEN}").think(TOKEN).reply(TOKEN)
    session.bash(f"echo {TOKEN}", "x" * 590 + TOKEN + "y " * 9000).bash("a", TOKEN, failed=True)
    session.tool("Write", file_path=f"/{TOKEN}", content=TOKEN).add(type="ai-title", aiTitle=TOKEN)
    session.bash("b", "<persisted-output>\nSaved to: /x/tool-results/b.txt\n").queued(TOKEN)
    session.name = f".claude/projects/{TOKEN}/s.jsonl"
    home.write(f".claude/projects/{TOKEN}/s/tool-results/b.txt", TOKEN)
    remote = {"repository_url": f"https://ada:{TOKEN}@example.com/a/b.git"}
    home.save(Codex(git=remote).user(TOKEN).bash(f"echo '\n{TOKEN}'", TOKEN))
    home.write(session.name, bytes(session) + f'{{"cut {TOKEN}\n'.encode())
    report = home.run("sweep").output
    home.search(TOKEN)
    stored = (home.everything_stored() + report.encode()).lower()
    assert TOKEN[4:14].lower().encode() not in stored
    assert home.search('"redacted github-token"')["total"] == len(home.dump()) == 3


def test_people_can_add_patterns(home):
    home.configure("[redaction.patterns]\nbadge = EMP-(\\d{4})\nany-id = [0-9a-f-]{36}\n")
    session = Claude().turn("Badge EMP-1234", "One").turn("Again", "Two")
    session.tool("hr", id="EMP-1234", userId=TOKEN, **{"EMP-1234": 1})
    assert said(home.swept(session))[:2] == [("Badge [redacted:badge]", "One"), ("Again", "Two")]
    assert b"EMP-1234" not in home.everything_stored()
    assert TOKEN.encode() not in home.everything_stored()


@pytest.mark.parametrize(
    ("pattern", "match"),
    [(r"\bEMP-\d+", "EMP-12"), (r'é "\w+"', 'é "a"'), (r"(?m)^id \d+$", "id 7"), (r"a\sb", "a\tb")],
)
def test_a_pattern_matches_however_json_spells_the_text(pattern, match):
    redactor = Redactor(Settings(NOWHERE, patterns={"own": pattern}))
    for spelled in (str, json.dumps):
        record = scrubbed(redactor, json.dumps({"a": spelled(f"x\n{match}\n")}).encode()).record
        assert record == {"a": spelled("x\n[redacted:own]\n")}


@pytest.mark.parametrize("pattern", ["(unclosed", "(?<=a)b", "a*"])
def test_a_bad_pattern_stops_the_sweep_before_anything_is_stored(home, pattern):
    home.configure(f"[redaction.patterns]\nmine = {pattern}\n")
    home.save(Claude().turn("One", "Two"))
    assert "the redaction pattern `mine`" in home.run("sweep", code=1).stderr
    assert home.dump() == []


def test_redaction_can_be_turned_off(home):
    home.configure("[redaction]\nenabled = no\n")
    assert said(home.swept(Claude().turn(TOKEN, "Two"))) == [(TOKEN, "Two")]


@pytest.mark.parametrize(
    ("configured", "used", "stored"),
    [
        (f'{WORD}"é%%9', f'{WORD}"é%9', "[redacted:database-password]"),
        (WORD, WORD, WORD),
    ],
)
def test_our_own_database_password_is_redacted_unless_it_is_a_word(home, configured, used, stored):
    with Server("") as stopped:
        section = f"[database]\nhost = {stopped.url}\nuser_name = me\n"
    home.configure(f"{section}user_password = {configured}\n")
    assert said(home.swept(Claude().turn(f"try {used}", "Two"))) == [(f"try {stored}", "Two")]


def test_the_archive_has_no_inline_images_and_is_otherwise_the_file(home):
    data = "iVBORw0KGgo" * 20
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    result = {"type": "image", "file": {"base64": data, "type": "image/png"}}
    session = (
        Claude().user([image, {"type": "text", "text": "Look"}]).reply("Red.", toolUseResult=result)
    )
    assert said(home.swept(session)) == [("Look", "Red.")]
    (archived,) = home.archived()
    marked = re.sub(rb"\[attachment:[0-9a-f]{64}\]", b"[image removed]", archived, count=1)
    assert marked != archived
    assert marked == bytes(session).replace(data.encode(), b"[image removed]")
