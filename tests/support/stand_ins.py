"""Stand-ins for the programs that a test cannot have, or must not let act on the real account.

    python stand_ins.py FOLDER PROGRAM [ARGUMENT]...

Each takes only the arguments that the real one documents, notes its call in FOLDER/calls, and
keeps its state in FOLDER. A Windows machine is FOLDER/windows.json, with drives in FOLDER/mnt.
"""

import json
import os
import plistlib
import subprocess
import sys
from pathlib import Path


def systemctl(folder, arguments):
    units = Path(os.environ["HOME"], ".config/systemd/user")
    link, active = units / "timers.target.wants/khipumaq-sweep.timer", folder / "timer-active"
    match arguments:
        case ["--user", "show-environment"]:
            print(f"HOME=$'{(folder / 'systemd-home').read_text()}'\nLANG=C.UTF-8")
        case ["--user", "enable", "--now", unit]:
            if (folder / "refuse-enable").exists() or not (units / unit).exists():
                sys.exit(f"Failed to enable unit: Unit file {unit} does not exist.")
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(units / unit)
            active.touch()
        case ["--user", "disable", "--now", _]:
            link.unlink(missing_ok=True)
            active.unlink(missing_ok=True)
        case ["--user", "is-enabled", _]:
            sys.exit(0 if link.exists() else 1)
        case ["--user", "is-active", _]:
            sys.exit(0 if active.exists() else 3)
        case ["--user", "is-failed", _]:
            sys.exit(0 if (folder / "service-failed").exists() else 1)
        case ["--user", "daemon-reload"] | ["--user", "restart" | "stop" | "reset-failed", _]:
            pass
        case _:
            sys.exit(f"Unknown command: {arguments}")


def launchctl(folder, arguments):
    domain, job = f"gui/{os.getuid()}", folder / "job.plist"
    ours = f"{domain}/org.khipumaq.sweep"
    if (folder / "logged-out").exists():
        sys.exit("Could not find domain for user gui")
    match arguments:
        case ["print", target] if target == domain:
            print(f"{domain} = {{}}")
        case ["print", target] if target == ours and job.exists():
            code = "1" if (folder / "service-failed").exists() else "(never exited)"
            killed = "\tlast terminating signal = Killed: 9\n" * (folder / "killed").exists()
            print(f"{ours} = {{\n\tstate = not running\n\tlast exit code = {code}\n{killed}}}")
        case ["kickstart", "-kp", target] if target == ours and job.exists():
            print(_start_job(folder, plistlib.loads(job.read_bytes())))
        case ["bootstrap", target, path] if target == domain:
            if job.exists() or (folder / "ending").exists():
                (folder / "ending").unlink(missing_ok=True)
                sys.exit("Bootstrap failed: 5: Input/output error")
            job.write_bytes(Path(path).read_bytes())
        case ["bootout", target] if target == ours and job.exists():
            job.rename(folder / "ending")
        case ["enable", target] if target == ours:
            pass
        case _:
            sys.exit(f"Could not find service: {arguments}")


def _start_job(folder, job):
    """Returns the id of a process that ends once the job's result is noted."""
    if process := os.fork():
        return process
    os.setsid()
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    variables = {"HOME": os.environ["HOME"], "PATH": "/usr/bin:/bin", **job["EnvironmentVariables"]}
    (folder / "service-failed").unlink(missing_ok=True)
    if subprocess.call(job["ProgramArguments"], env=variables, cwd="/"):
        (folder / "service-failed").touch()
    os._exit(0)


def scutil(folder, arguments):
    assert arguments == ["--get", "LocalHostName"]
    print((folder / "local-host-name").read_text())


def crontab(folder, arguments):
    assert arguments == ["-l"]
    print((folder / "crontab").read_text())


def _windows(folder):
    return json.loads((folder / "windows.json").read_text())


def _interop(folder):
    if not (windows := _windows(folder))["interop"]:
        sys.exit("<3>WSL ERROR: UtilConnectToInteropServer: connect failed 2")
    return windows


def wslpath(folder, arguments):
    match arguments:
        case ["-u", path]:
            rest = path[2:].replace("\\", "/")
            print(f"{folder}/mnt/{path[0].lower()}{rest}")
        case ["-w", "/"]:
            print(f"\\\\wsl.localhost\\{_windows(folder)['distribution']}\\")
        case _:
            sys.exit("wslpath: Invalid argument")


def cmd(folder, arguments):
    windows = _interop(folder)
    assert arguments[-2:] == ["/c", "set"]
    print("UNC paths are not supported.  Defaulting to Windows directory.", file=sys.stderr)
    text = "".join(f"{name}={value}\r\n" for name, value in windows["variables"].items())
    sys.stdout.buffer.write(text.encode(windows["unicode"] if "/u" in arguments else "cp437"))


def reg(folder, arguments):
    assert arguments == ["query", r"HKLM\SOFTWARE\Microsoft\Cryptography", "/v", "MachineGuid"]
    if not (guid := _interop(folder)["guid"]):
        sys.exit("ERROR: Registry editing has been disabled by your administrator.")
    print(f"\r\nHKEY_LOCAL_MACHINE\\SOFTWARE\r\n    MachineGuid    REG_SZ    {guid}\r\n\r")


def wsl(folder, arguments):
    """As a Windows program starts it: no shell, and none of the caller's variables."""
    match arguments:
        case ["-d", name, "-u", _, "-e", *command] if name == _windows(folder)["distribution"]:
            os.execve(command[0], command, {"HOME": os.environ["HOME"], "PATH": "/nowhere"})
    sys.exit("There is no distribution with the supplied name.")


if __name__ == "__main__":
    folder, program, arguments = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
    with (folder / "calls").open("a") as calls:
        print(program, *arguments, file=calls)
    globals()[program.removesuffix(".exe")](folder, arguments)
