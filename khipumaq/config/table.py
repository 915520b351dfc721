"""Every setting of db-config.ini with a fixed name. The settings reference is made from this."""

from typing import NamedTuple


class Setting(NamedTuple):
    name: str
    # As the reference gives it. Empty if there is none.
    default: str
    meaning: str


# [sources] also has a setting for each client.
SETTINGS = {
    "khipumaq": (
        Setting(
            "person",
            "the user",
            "Your name, stored with new sessions. Agents are told it if it is a plain name or"
            " address of up to 40 characters. In a fleet, the login decides instead.",
        ),
        Setting("brief", "yes", "Brief agents at the start of a session and after a compaction."),
        Setting("hints", "yes", "Tell an agent of an earlier fix when a command fails."),
        Setting("semantic", "no", "Also search by meaning. It needs the `semantic` extra."),
        Setting(
            "semantic_model",
            "Xenova/all-MiniLM-L6-v2",
            "A model on Hugging Face, or a folder with `tokenizer.json` and `model.onnx`. It must"
            " use mean pooling.",
        ),
        Setting(
            "ephemeral",
            "",
            "Hooks wait for the upload, since this machine may be gone after any turn. If unset,"
            " that holds in a container with no timer or cron line, unless its store has already"
            " uploaded as a lasting machine.",
        ),
    ),
    "sources": (
        Setting("exclude", "", "Projects that are not stored at all."),
        Setting("local_only", "", "Projects that are stored and searched here, but not uploaded."),
        Setting("unrelated", "", "Projects that only look like a misspelled entry of those two."),
        Setting("share", "", "Projects that your team may read. `*` is all."),
        Setting("share_since", "", "Share only sessions that began on or after this day or time."),
        Setting(
            "managed_exclude", "", "More of `exclude`, for the playbook or another tool to own."
        ),
        Setting("managed_local_only", "", "The same for `local_only`."),
        Setting("managed_share", "", "The same for `share`."),
        Setting("managed_share_since", "", "The same for `share_since`. The later one counts."),
        Setting("windows", "yes", "On WSL, also read and set up the clients on the Windows side."),
    ),
    "redaction": (Setting("enabled", "yes", "Remove secrets before anything is stored."),),
    "backup": (
        Setting("folder", "", "Where the backup goes. By default, `backup/` beside the store."),
    ),
    "database": (
        Setting("host", "", "The server's name, address or URL."),
        Setting("port", "8529", "Its port."),
        Setting("database", "khipumaq", "The database's name."),
        Setting("user_name", "", "This machine's login."),
        Setting(
            "user_password",
            "",
            "The rest of the line, `#` included. A `%` may be doubled, as khipumaq 0.1 needs.",
        ),
        Setting(
            "tls", "no", "Use TLS, always verified. A CA or an `https://` host turns it on too."
        ),
        Setting(
            "ca_file",
            "",
            "The only CA to trust, as PEM, relative to this file. By default, the public CAs.",
        ),
        Setting("ca", "", "The same inline, a word of base64 per certificate. `ca_file` wins."),
        Setting(
            "silent_after",
            "7d",
            "How long this machine may go without an upload before others report it: `12h`, `6w`.",
        ),
    ),
}


def names_in(section: str) -> tuple[str, ...]:
    return tuple(setting.name for setting in SETTINGS[section])
