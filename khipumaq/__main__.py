import gc
import sys


def main() -> None:
    # A hook has 100 ms, and loading the other commands takes longer than that.
    match sys.argv[1:]:
        case ["hook", "claude-code" | "codex" | "gemini" | "cursor" as client]:
            _hook(client)
        case ["codex-hook"]:
            _hook("codex")
        case _:
            _command()


def _command() -> None:
    # Modules and decoded records are many and stay or hold no cycles, so looking for cycles as
    # often as usual, and again on the way out, is a fifth of a short command's time.
    gc.set_threshold(100_000)
    from khipumaq.cli.main import main

    try:
        main(prog_name="khipumaq")
    finally:
        gc.freeze()


def _hook(client: str) -> None:
    gc.disable()
    from khipumaq.hook import answer

    answer(client)
    gc.freeze()


if __name__ == "__main__":
    main()
