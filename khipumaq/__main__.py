import sys


def main() -> None:
    # A hook has 100 ms, and loading the other commands takes longer than that.
    match sys.argv[1:]:
        case ["hook", "claude-code" | "codex" as client]:
            _hook(client)
        case ["codex-hook"]:
            _hook("codex")
        case _:
            from khipumaq.cli.main import main

            main(prog_name="khipumaq")


def _hook(client: str) -> None:
    from khipumaq.hooks.answer import answer

    answer(client)


if __name__ == "__main__":
    main()
