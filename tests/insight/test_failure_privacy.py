"""Every part of a failure's card follows `forget`, `redact`, new patterns, claims and privacy."""

import secrets

import pytest

from khipumaq.app.insight import seen_error
from khipumaq.config.settings import Settings
from khipumaq.model import Episode, Origin, Step
from khipumaq.redaction.masking import masked_episode
from khipumaq.redaction.redactor import Redactor
from khipumaq.search.filters import Criteria
from khipumaq.store.sqlite import open_store
from khipumaq.system.paths import Dirs
from tests.claims.test_claims import Agent
from tests.support.checkout import Clone
from tests.support.forgetting import PHRASE
from tests.support.local_only import OPTION
from tests.support.transcripts import Claude, Codex

ERROR = "fatal: unable to read the price list"


def failed(session, word=""):
    return session.user("Load it").bash("load", ERROR, True)


# Each has the word in one part of the card only.
PARTS = {
    "explanation": lambda s, word: failed(s).reply(f"It is because of {word} here."),
    "followed": lambda s, word: failed(s).bash(f"touch {word}").reply("Stuck."),
    "fix": lambda s, word: failed(s).bash(f"touch {word}").bash("load").reply("Loaded."),
    "error": lambda s, word: s.turn(f"Help\n{ERROR}: {word}", "No idea."),
    "success": lambda s, word: s.user(ERROR).bash("touch a").reply("Ok.").user(f"{word} works now"),
}
parts = pytest.mark.parametrize("part", PARTS)


def matches(machine, *options):
    return machine.json("seen-error", ERROR, *options)["matches"]


def stored(writer, reader, part, word=PHRASE, folder="/srv/shop"):
    writer.swept(session := PARTS[part](Claude(folder), word))
    (match,) = matches(reader, OPTION)
    assert word[:8] in str(match[part])
    return session


@parts
@pytest.mark.parametrize("command", ["forget", "redact"])
def test_nothing_is_left_of_what_was_forgotten_or_redacted(home, part, command):
    session = stored(home, home, part)
    home.json(command, session.id if command == "forget" else PHRASE, "--yes")
    assert len(matches(home)) == (command == "redact")
    assert not home.has_trace_of(PHRASE)


@parts
@pytest.mark.parametrize("command", ["forget", "redact"])
def test_nor_is_it_left_on_a_machine_that_borrowed_the_card(standin, part, command):
    laptop, server = standin.join("laptop"), standin.join("server")
    session = stored(laptop, server, part)
    server.sweep()
    given = session.id if command == "forget" else PHRASE
    laptop.json(command, given, "--yes")
    server.sweep()
    assert len(matches(server)) == (command == "redact")
    assert not any(each.has_trace_of(PHRASE) for each in (standin, laptop, server))


@parts
def test_a_new_pattern_masks_it(home, part):
    stored(home, home, part)
    home.configure(f"[redaction.patterns]\nbadge = {PHRASE}")
    (match,) = matches(home)
    assert PHRASE not in str(match)


@pytest.mark.parametrize("part", ["explanation", "followed", "fix"])
def test_a_new_pattern_finds_no_half_of_a_word_where_the_card_cut_a_text(home, part):
    stored(home, home, part, " ".join(["zqxjkvbwpfmgh-123456789"] * 60))
    home.configure("[redaction.patterns]\nbadge = zqx[a-z]{10}-\\d{9}")
    assert not any(half in str(matches(home)[0][part]) for half in ("zqx", "6789"))


@parts
def test_a_local_only_card_is_neither_sent_nor_shown_to_a_pipe(standin, part):
    laptop = standin.join("laptop")
    laptop.add_settings("[sources]\nlocal_only = diary")
    stored(laptop, laptop, part, folder="/srv/diary")
    assert matches(laptop) == []
    assert not standin.has_trace_of(PHRASE)


@pytest.mark.parametrize("was_sent", [False, True])
def test_a_shared_failure_gains_nothing_from_a_local_only_turn(standin, was_sent):
    laptop, server = standin.join("laptop"), standin.join("server")
    laptop.add_settings("[sources]\nlocal_only = diary")
    session = failed(Claude()).reply("Let me look:")
    if was_sent:
        laptop.swept(session)
    session.cd("/srv/diary").user("Go on").bash(f"touch {PHRASE}").reply(f"Because of {PHRASE}.")
    laptop.swept(session.cd("/srv/shop").bash("load").reply("Loaded."))
    assert PHRASE in str(matches(laptop, OPTION))
    assert PHRASE not in str([matches(laptop), matches(server)])
    assert not standin.has_trace_of(PHRASE)


def asked_by_an_agent(shop):
    return Agent(shop).call(seen_error, ERROR, Criteria())


@parts
def test_a_part_that_names_a_claimed_subject_is_withheld(home, part):
    shop = Clone.new(home)
    stored(home, home, part, folder=str(shop.path))
    assert asked_by_an_agent(shop)["matches"]
    shop.json("claim", PHRASE)
    answer = asked_by_an_agent(shop)
    assert PHRASE not in str(answer["matches"])
    assert answer["withheld"]


def test_a_marked_edit_of_a_claimed_file_is_withheld(home):
    shop = Clone.new(home)
    session = failed(Claude(str(shop.path))).reply("Let me look:")
    session.tool("Edit", file_path=f"{shop.path}/src/refunds.py", new_string=PHRASE).reply("Next:")
    home.swept(session.bash("load").reply("Loaded."))
    assert PHRASE in str(asked_by_an_agent(shop))
    shop.json("claim", "src/refunds.py")
    assert PHRASE not in str(asked_by_an_agent(shop))


def test_an_explanation_is_withheld_with_the_episode_that_it_is_from(home):
    shop = Clone.new(home)
    session = failed(Claude(str(shop.path))).reply("Let me look:").think("The refunds are wrong.")
    home.swept(session.reply(f"It is because of {PHRASE}."))
    assert PHRASE in str(asked_by_an_agent(shop))
    shop.json("claim", "refunds")
    answer = asked_by_an_agent(shop)
    assert [match["explanation"] for match in answer["matches"]] == [None]
    assert answer["withheld"]
    assert PHRASE in shop.run("seen-error", ERROR).stdout


def in_folder(folder):
    work = Codex("/srv/shop").user("Load it").call("c", "exec_command", cmd="load", workdir=folder)
    return work.result("c", "Process exited with code 0\nOutput:\n").reply("Loaded.")


def folders(home):
    with open_store(home.store) as store:
        return [step.folder for episode in store.episodes() for step in episode.steps]


def test_a_steps_folder_is_redacted(home):
    home.swept(in_folder(f"/srv/shop/{PHRASE}"))
    assert folders(home) == [f"/srv/shop/{PHRASE}"]
    home.json("redact", PHRASE, "--yes")
    assert not home.has_trace_of(PHRASE)


def test_a_steps_folder_is_masked_by_later_rules(tmp_path):
    token = f"ghp_{secrets.token_hex(18)}"
    step = Step("Bash", command="ls", folder=f"/tmp/{token}")
    episode = Episode("k", "s", Origin("codex", "", "", "", ""), "", "t", "t", steps=(step,))
    redactor = Redactor(Settings(Dirs({"HOME": str(tmp_path)})))
    assert token not in masked_episode(episode, redactor).steps[0].folder


def test_an_excluded_folder_is_on_no_step(home):
    home.configure("[sources]\nexclude = diary")
    home.swept(in_folder("/srv/diary"), in_folder("/srv/shop/a"))
    assert folders(home) == ["/srv/shop/a"]
