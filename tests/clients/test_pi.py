"""What is particular to Pi and oh-my-pi."""

from khipumaq.model import Tokens
from tests.support.home import said
from tests.support.other_clients import Pi, requests, steps


def titles(home, session):
    home.swept(session)
    return [each["title"] for each in home.json("sessions")["sessions"]]


def test_what_the_client_injects_is_no_prompt_and_takes_no_reply(home):
    session = Pi().user('<file name="/srv/a.py">\nx = 1\n</file>\nwhy')
    session.user("Go on.", synthetic=True).user("A job has ended.", attribution="agent")
    session.entry("custom_message", content="Be careful.").entry("compaction", summary="So far.")
    session.entry("branch_summary", summary="Elsewhere.").message("custom", "Note.")
    session.message("assistant", {"type": "thinking", "thinking": "Hm."})
    (episode,) = home.swept(session.reply("Because."))
    assert (*said([episode]), episode["reasoning"]) == (("why", "Because."), "Hm.")


def test_skills_and_commands_read_as_typed(home):
    session = Pi().turn('<skill name="pdf" location="/a">\nBody.\n</skill>\n\nsplit it', "Split.")
    details = {"name": "review", "args": "12"}
    session.entry("custom_message", customType="skill-prompt", attribution="user", details=details)
    session.reply("Fine.").message("bashExecution", command="make", output="no rule", exitCode=2)
    session.message("bashExecution", command="ls", exitCode=0, excludeFromContext=True)
    episodes = home.swept(session)
    assert [prompt for prompt, _ in said(episodes)] == [
        *("/skill:pdf split it", "/skill:review 12", "!make", "!!ls")
    ]
    assert steps(episodes) == [("make", "no rule", True), ("ls", "", False)]


def test_every_branch_is_kept_and_a_clone_of_one_adds_nothing(home):
    session = Pi().turn("one", "First.")
    clone, parting = session.fork(), session.leaf
    session.turn("two", "Abandoned.").leaf = parting
    session.turn("three", "Instead.")
    clone.records += session.records[-2:]
    clone.records[0]["timestamp"] = session.tick()
    assert said(home.swept(session, clone)) == [
        *(("one", "First."), ("two", "Abandoned."), ("three", "Instead."))
    ]
    home.assert_sound()


def test_a_prompt_that_steers_takes_the_steps_under_way(home):
    session = Pi().user("build").reply("Building.").bash("make").user("quickly").reply("Built.")
    episodes = home.swept(session)
    assert said(episodes) == [("build", "Building."), ("quickly", "Built.")]
    assert steps(episodes[1:]) == [("make", "", False)]


def test_the_latest_name_is_the_title(home):
    session = Pi().turn("why", "Because.").entry("session_info", name="Walruses")
    assert titles(home, session) == ["Walruses"]
    assert titles(home, session.entry("session_info", name="Seals")) == ["Seals"]


def test_oh_my_pi_has_its_title_first_and_a_chosen_one_stays(home):
    session = Pi().turn("why", "Because.")
    session.name = session.name.replace(".pi/", ".omp/")
    session.records.insert(0, {"type": "title", "title": "Walruses", "source": "auto"})
    assert titles(home, session) == ["Walruses"]
    session.entry("title_change", title="Seals", source="user")
    assert titles(home, session.entry("title_change", title="Other", source="auto")) == ["Seals"]
    assert [(e["session_id"], e["project"]) for e in home.dump()] == [(session.id, "shop")]


def test_subagents_of_one_name_have_a_chain_each(home):
    parents = [Pi().turn("count", "Two.") for _ in range(2)]
    children = [Pi(parent=parent).turn("Count files.", "2.") for parent in parents]
    home.swept(*parents, *children)
    assert len(home.swept(*(child.turn("More.", "3.") for child in children))) == 6
    assert len(home.archived()) == 4


def test_a_fork_into_another_folder_does_not_bring_excluded_turns_along(home):
    home.configure("[sources]\nexclude = payroll")
    home.swept(session := Pi("/srv/payroll").turn("salaries", "High."))
    episodes = home.swept(session.fork("/srv/shop").turn("carts", "Full."))
    assert [e["response"] for e in episodes if e["response"]] == ["Full."]
    assert b"salaries" not in home.everything_stored()


def test_a_forks_copy_of_a_request_has_its_id(home):
    usage = {"input": 7, "output": 20, "cacheRead": 100, "cacheWrite": 30}
    session = Pi().user("why").reply("Because.", usage=usage)
    home.swept(session, session.fork().entry("compaction", usage={"output": 3}))
    original, copy, own = sorted(requests(home), key=lambda r: (r.ts, r.copied))
    assert (original.model, original.tokens) == ("m1", Tokens(7, 20, 100, 30))
    assert (copy.id, copy.copied, original.copied) == (original.id, True, False)
    assert (own.tokens, own.copied) == (Tokens(output=3), False)
