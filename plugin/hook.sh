#!/bin/sh
# The Claude Code plug-in's hook. It is a shell script because a hook has no time to start two Pythons.

# Where `khipumaq install` has wired this profile, its hook does the work.
grep -qsE "khipumaq['\"]? hook claude-code" "${CLAUDE_CONFIG_DIR:-$HOME/.claude}/settings.json" && exit 0

program=$CLAUDE_PLUGIN_DATA/program
if [ -x "$program/bin/python" ]; then
    exec "$program/bin/python" -E -P -m khipumaq hook claude-code
fi

# The plug-in's server is installing the program. Its first sweep will read this turn.
if grep -qE '"hook_event_name": ?"SessionStart"'; then
    if command -v python3 >/dev/null; then
        python3 -I -B "$CLAUDE_PLUGIN_ROOT/plugin/start.py" notice
    else
        echo '{"systemMessage": "khipumaq needs Python 3.11 or later, and there is no python3 on the PATH."}'
    fi
fi
exit 0
